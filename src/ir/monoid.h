#pragma once

#include <string>
#include <vector>

#include "ir/expr.h"

namespace fusewright {

// An associative way of combining tuples of N values. `combine` is written over variables: 0 to N - 1 are the
// left tuple and N to 2N - 1 the right. Schedules also reorder the operands, so it must commute.
struct Monoid {
  std::string name;
  std::vector<Expr> identity;
  std::vector<Expr> combine;

  std::vector<Expr> apply(const std::vector<Expr>& left, const std::vector<Expr>& right) const;
  bool operator==(const Monoid&) const = default;
};

// `op` is kAdd, kMul, kMin, kMax, kAnd or kOr.
Monoid simple_monoid(Op op, DType dtype);

// Over (value, position), where `op` is kMin or kMax. NaN wins, and the lower position breaks ties.
Monoid arg_monoid(Op op, DType dtype, DType position_type);

// Over (count, rough mean, its correction, sum of squared deviations). An element x is (1, x, 0, 0).
Monoid moments_monoid(DType dtype);
inline bool is_moments(const Monoid& monoid) { return monoid.name == "moments"; }

// log(exp(a) + exp(b)).
Monoid log_sum_exp_monoid(DType dtype);

}  // namespace fusewright
