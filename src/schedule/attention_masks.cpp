#include "schedule/attention_masks.h"

#include <cmath>

#include "ir/arithmetic.h"
#include "ir/interval.h"

namespace fusewright {
namespace {

constexpr int kFirstCornerAxis = 59;

struct MaskedScore {
  Expr is_seen;
  Expr value;  // Undefined if it is never seen.
};

bool is_positive_factor(Expr expr) {
  return expr.is(Op::kConstant) && expr.as_double() > 1e-15 && expr.as_double() < 1e15;
}

MaskedScore without_mask(Expr score) {
  const MaskedScore hidden = {boolean(false), undefined(score->dtype)};
  if (score.is_constant(-INFINITY)) return hidden;
  if (score.is(Op::kSelect)) {
    const MaskedScore a = without_mask(score[1]);
    const MaskedScore b = without_mask(score[2]);
    return {a.is_seen == b.is_seen ? a.is_seen : (score[0] & a.is_seen) | (logical_not(score[0]) & b.is_seen),
            select(score[0], a.value, b.value)};
  }
  const bool keeps_infinity = score.is(Op::kAdd) || score.is(Op::kSub) || score.is(Op::kRound) ||
                              (score.is(Op::kMul) && is_positive_factor(score[1]));
  if (!keeps_infinity) return {boolean(true), score};
  const MaskedScore a = without_mask(score[0]);
  if (a.is_seen.is_constant(0)) return hidden;
  if (score.is(Op::kRound)) return {a.is_seen, cast(a.value, score->stored)};
  if (!score.is(Op::kAdd)) return {a.is_seen, binary(score->op, a.value, score[1])};
  const MaskedScore b = without_mask(score[1]);
  if (b.is_seen.is_constant(0)) return hidden;
  return {a.is_seen & b.is_seen, a.value.is_constant(0)   ? b.value
                                 : b.value.is_constant(0) ? a.value
                                                          : a.value + b.value};
}

// For a condition, false is the lower value: `low` is whether it must hold, and `high` whether it may.
struct Bounds {
  Expr low;
  Expr high;
};

class BoundsFinder {
 public:
  BoundsFinder(const AttentionForm& form, const BoxTruth& box) : form_(form), box_(box) {}

  Bounds of(Expr expr) const {
    if ((expr->axes & (form_.row()->axes | form_.key()->axes)) == 0) return {expr, expr};
    if (expr == form_.row()) return {box_.first_row, box_.last_row};
    if (expr == form_.key()) return {box_.first_key, box_.last_key};
    const std::optional<Bounds> found = expr->dtype == DType::kBool ? of_condition(expr) : of_integer(expr);
    return found.value_or(
        Bounds{integer(expr->range.low, expr->dtype), integer(expr->range.high, expr->dtype)});
  }

 private:
  static Bounds scaled(const Bounds& bounds, Expr factor) {
    return factor->payload >= 0 ? Bounds{bounds.low * factor, bounds.high * factor}
                                : Bounds{bounds.high * factor, bounds.low * factor};
  }

  // Of an operation that grows with its first operand, and with or against its second.
  Bounds of_monotonic(Expr expr, bool grows_with_second) const {
    const Bounds a = of(expr[0]);
    const Bounds b = of(expr[1]);
    return {binary(expr->op, a.low, grows_with_second ? b.low : b.high),
            binary(expr->op, a.high, grows_with_second ? b.high : b.low)};
  }

  std::optional<Bounds> of_condition(Expr expr) const {
    if (expr.is(Op::kNot)) {
      const Bounds inner = of(expr[0]);
      return Bounds{logical_not(inner.high), logical_not(inner.low)};
    }
    if (expr.is(Op::kAnd) || expr.is(Op::kOr)) return of_monotonic(expr, true);
    const bool compares = expr.is(Op::kLess) || expr.is(Op::kLessEqual) || expr.is(Op::kEqual);
    if (!compares || is_float(expr[0]->dtype) || expr[0]->dtype == DType::kBool) return std::nullopt;
    const Bounds a = of(expr[0]);
    const Bounds b = of(expr[1]);
    if (!expr.is(Op::kEqual)) return Bounds{binary(expr->op, a.high, b.low), binary(expr->op, a.low, b.high)};
    return Bounds{less_equal(a.high, b.low) & less_equal(b.high, a.low),
                  less_equal(a.low, b.high) & less_equal(b.low, a.high)};
  }

  std::optional<Bounds> of_integer(Expr expr) const {
    if (may_wrap(expr)) return std::nullopt;
    switch (expr->op) {
      case Op::kSum: {
        Bounds sum = {expr->payload, expr->payload};
        for (size_t term = 0; term < expr->operands.size(); ++term) {
          const Bounds part = scaled(of(expr[term]), expr->coefficients[term]);
          sum = {sum.low + part.low, sum.high + part.high};
        }
        return sum;
      }
      case Op::kCast: {
        if (is_float(expr[0]->dtype)) return std::nullopt;
        const Bounds inner = of(expr[0]);
        return Bounds{cast(inner.low, expr->dtype), cast(inner.high, expr->dtype)};
      }
      case Op::kAdd:
      case Op::kSub:
      case Op::kMin:
      case Op::kMax:
        return of_monotonic(expr, !expr.is(Op::kSub));
      case Op::kMul:
        return expr[1].is(Op::kConstant) ? std::optional(scaled(of(expr[0]), expr[1])) : std::nullopt;
      case Op::kFloorDiv:
        return expr[1].as_integer().value_or(0) > 0 ? std::optional(of_monotonic(expr, true)) : std::nullopt;
      default:
        return std::nullopt;
    }
  }

  const AttentionForm& form_;
  const BoxTruth& box_;
};

}  // namespace

ScoreParts::ScoreParts(Expr score) {
  const MaskedScore masked = without_mask(score);
  is_seen = masked.is_seen;
  unscaled = masked.value;
  if (unscaled.is(Op::kMul) && is_positive_factor(unscaled[1])) {
    scale = unscaled[1].as_double();
    unscaled = unscaled[0];
  }
}

BoxTruth::BoxTruth(const AttentionForm& form, Expr condition)
    : first_row(axis(kFirstCornerAxis, form.rows)),
      last_row(axis(kFirstCornerAxis + 1, form.rows)),
      first_key(axis(kFirstCornerAxis + 2, form.keys)),
      last_key(axis(kFirstCornerAxis + 3, form.keys)) {
  const Bounds bounds = BoundsFinder(form, *this).of(condition);
  may_hold = bounds.high;
  must_hold = bounds.low;
}

}  // namespace fusewright
