#include "import/ops/scalars.h"

#include <cmath>
#include <numbers>

#include "import/ops/builder.h"

namespace fusewright {
namespace {

Expr repeated_product(Expr base, int64_t count) {
  if (count <= 1) return count == 1 ? base : integer(1, base->dtype);
  const Expr half = repeated_product(base, count / 2);
  return count % 2 == 0 ? half * half : half * half * base;
}

// Whether a truncated remainder lies on the wrong side of zero.
Expr needs_floor_correction(Expr remainder, Expr divisor) {
  return logical_not(equal(remainder, 0)) & binary(Op::kXor, less(remainder, 0), less(divisor, 0));
}

}  // namespace

Expr absolute(Expr x) {
  return is_float(x->dtype) ? math("fabs", x) : x->range.low >= 0 ? x : select(less(x, 0), -x, x);
}

Expr sign_of(Expr x) {
  return select(less(0, x), integer(1, x->dtype), select(less(x, 0), integer(-1, x->dtype), 0));
}

Expr sigmoid(Expr x) { return 1 / (1 + math("exp", -x)); }

Expr gelu(Expr x, bool by_tanh) {
  const auto number = [&](double value) { return real(value, x->dtype); };
  if (!by_tanh) return x * number(0.5) * (1 + math("erf", x * number(1 / std::numbers::sqrt2)));
  // (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and does not cancel.
  const double scale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * sigmoid(x * (number(scale) + number(scale * 0.044715) * x * x));
}

Expr power(Expr base, Expr exponent) {
  const double fixed = exponent.is(Op::kConstant) ? exponent.as_double() : NAN;
  if (is_float(base->dtype)) {
    if (std::abs(fixed) == 0.5) return math(fixed > 0 ? "sqrt" : "rsqrt", base);
    if (fixed != std::trunc(fixed) || fixed < -2 || fixed > 4) return binary(Op::kPow, base, exponent);
    const Expr product = repeated_product(base, std::abs(static_cast<int>(fixed)));
    return fixed < 0 ? 1 / product : product;
  }
  if (fixed >= 0 && fixed <= 64) return repeated_product(base, exponent->payload);
  if (base.is_constant(2)) return shifted(Op::kShiftLeft, integer(1, base->dtype), exponent);
  if (!exponent->range.within({0, 63})) throw Unsupported("an integer power has an unbounded exponent");
  Expr result = integer(1, base->dtype);
  for (int bit = 1; bit <= exponent->range.high; bit *= 2, base = base * base) {
    result = select(equal(exponent & bit, 0), result, result * base);
  }
  return result;
}

Expr floored_quotient(Expr a, Expr b) {
  if (!is_float(a->dtype)) return a / b;
  // Going through the remainder keeps a quotient just below a whole number from rounding up to it.
  const Expr remainder = binary(Op::kRem, a, b);
  const Expr quotient = math("rint", (a - remainder) / b);
  return select(equal(b, 0), a / b, select(needs_floor_correction(remainder, b), quotient - 1, quotient));
}

Expr floored_remainder(Expr a, Expr b) {
  if (!is_float(a->dtype)) return a % b;
  const Expr remainder = binary(Op::kRem, a, b);
  return select(needs_floor_correction(remainder, b), remainder + b, remainder);
}

Expr shifted(Op direction, Expr value, Expr amount) {
  if (is_float(value->dtype)) throw Unsupported("it shifts a float");
  const int width = 8 * size_of(value->dtype);
  const bool fills_with_sign = direction == Op::kShiftRight && is_signed(value->dtype);
  const Expr emptied = fills_with_sign ? binary(direction, value, width - 1) : integer(0, value->dtype);
  return select(in_range(amount, width), binary(direction, value, amount & (width - 1)), emptied);
}

}  // namespace fusewright
