#pragma once

#include <optional>
#include <set>
#include <unordered_map>

#include "ir/expr.h"

namespace fusewright {

// The values that an expression can take, where there are at most 256. It sees what intervals miss, such as
// that `where(q > 7, q - 16, q)` lies in [-8, 7], by trying each value of the narrowest input.
class ValueSets {
 public:
  using Set = std::set<double>;

  std::optional<Set> of(Expr expr);

 private:
  std::optional<Set> compute(Expr expr);
  std::optional<Set> through_one_input(Expr expr);
  std::optional<Set> through_each_input(Expr expr);

  std::unordered_map<Expr, std::optional<Set>> known_;
};

// The largest g for which `expr` is provably constant while `axis` stays within an aligned run of g values.
int64_t constant_run_length(Expr expr, Expr axis);

}  // namespace fusewright
