#include "ir/monoid.h"

#include <cmath>

#include "base/error.h"
#include "ir/arithmetic.h"
#include "ir/rewrite.h"
#include "ir/shape.h"

namespace fusewright {
namespace {

Expr losing_value(Op op, DType dtype) {
  if (is_float(dtype)) return real(op == Op::kMax ? -INFINITY : INFINITY, dtype);
  return integer(op == Op::kMax ? lowest_integer(dtype) : highest_integer(dtype), dtype);
}

}  // namespace

std::vector<Expr> Monoid::apply(const std::vector<Expr>& left, const std::vector<Expr>& right) const {
  const std::vector<Expr> operands = concatenated(left, right);
  return Rewriter([&](Expr expr, const auto&) {
    return expr.is(Op::kVariable) ? operands[expr->payload] : Expr();
  })(combine);
}

Monoid simple_monoid(Op op, DType dtype) {
  const std::vector<Expr> combine = {binary(op, variable(0, dtype), variable(1, dtype))};
  switch (op) {
    case Op::kAdd:
      return {"sum", {integer(0, dtype)}, combine};
    case Op::kMul:
      return {"product", {integer(1, dtype)}, combine};
    case Op::kMin:
    case Op::kMax:
      return {op == Op::kMin ? "min" : "max", {losing_value(op, dtype)}, combine};
    case Op::kAnd:
    case Op::kOr:
      return {op == Op::kAnd ? "all" : "any", {boolean(op == Op::kAnd)}, combine};
    default:
      throw internal_error("operation {} is not a monoid", static_cast<int>(op));
  }
}

Monoid moments_monoid(DType dtype) {
  const auto left = [&](int number) { return variable(number, dtype); };
  const auto right = [&](int number) { return variable(4 + number, dtype); };
  const Expr count = left(0) + right(0);
  const Expr gap = (right(1) - left(1)) + (right(2) - left(2));
  const Expr step = gap * (right(0) / maximum(count, 1));
  const Expr rough = left(1) + step;
  return {"moments",
          std::vector<Expr>(4, real(0, dtype)),
          {count, rough, ((left(1) - rough) + step) + left(2), left(3) + right(3) + step * left(0) * gap}};
}

Monoid log_sum_exp_monoid(DType dtype) {
  const Expr larger = maximum(variable(0, dtype), variable(1, dtype));
  const Expr smaller = minimum(variable(0, dtype), variable(1, dtype));
  const Expr is_finite = less(math("fabs", larger), real(INFINITY, dtype));
  return {"logsumexp",
          {real(-INFINITY, dtype)},
          {select(is_finite, larger + math("log1p", math("exp", smaller - larger)), larger)}};
}

Monoid arg_monoid(Op op, DType dtype, DType position_type) {
  const Expr left = variable(0, dtype);
  const Expr left_position = variable(1, position_type);
  const Expr right = variable(2, dtype);
  const Expr right_position = variable(3, position_type);
  const Expr better =
      (op == Op::kMax ? less(right, left) : less(left, right)) | (is_nan(left) & equal(right, right));
  const Expr tied = equal(left, right) | (is_nan(left) & is_nan(right));
  const Expr left_wins = better | (tied & less(left_position, right_position));
  return {op == Op::kMax ? "argmax" : "argmin",
          {losing_value(op, dtype), losing_value(Op::kMin, position_type)},
          {select(left_wins, left, right), select(left_wins, left_position, right_position)}};
}

}  // namespace fusewright
