#include "ir/interval.h"

#include <algorithm>
#include <bit>

namespace fusewright {
namespace {

__extension__ using Wide = __int128;

// Wide enough for the exact product of two 64-bit bounds.
struct WideInterval {
  Wide low;
  Wide high;

  WideInterval(Wide low, Wide high) : low(low), high(high) {}
  WideInterval(Interval range) : low(range.low), high(range.high) {}  // NOLINT(google-explicit-constructor)

  bool fits(DType dtype) const { return low >= Interval::of(dtype).low && high <= Interval::of(dtype).high; }
  Interval saturated() const {
    const auto clamp = [](Wide value) {
      return static_cast<int64_t>(std::clamp<Wide>(value, INT64_MIN, INT64_MAX));
    };
    return {clamp(low), clamp(high)};
  }
};

// For a function that is monotonic in each argument.
template <class Function>
WideInterval over_corners(Interval a, Interval b, Function function) {
  const auto [low, high] = std::minmax<Wide>(
      {function(a.low, b.low), function(a.low, b.high), function(a.high, b.low), function(a.high, b.high)});
  return {low, high};
}

WideInterval product(Interval a, Interval b) {
  return over_corners(a, b, [](Wide x, Wide y) { return x * y; });
}

WideInterval sum_range(const ExprNode& node) {
  WideInterval total(node.payload, node.payload);
  for (size_t term = 0; term < node.operands.size(); ++term) {
    const int64_t coefficient = node.coefficients[term];
    const Interval scaled = product(node.operands[term]->range, {coefficient, coefficient}).saturated();
    total = {total.low + scaled.low, total.high + scaled.high};
  }
  return total;
}

WideInterval bitwise_range(Op op, Interval a, Interval b) {
  if (op == Op::kAnd && (a.low >= 0 || b.low >= 0)) {
    return {0, std::min(a.low >= 0 ? a.high : INT64_MAX, b.low >= 0 ? b.high : INT64_MAX)};
  }
  const int64_t magnitude = std::max({a.high, b.high, ~a.low, ~b.low});
  const Wide limit = Wide{1} << std::bit_width(static_cast<uint64_t>(magnitude));
  return {a.low >= 0 && b.low >= 0 ? 0 : -limit, limit - 1};
}

WideInterval division_range(Op op, Interval a, Interval b, DType dtype) {
  // Only a positive divisor is worth the analysis. An index's is zero only in a loop that never runs.
  if (dtype == DType::kIndex) b = {std::max<int64_t>(b.low, 1), std::max<int64_t>(b.high, 1)};
  if (b.low <= 0) return {Wide{INT64_MIN} - 1, Wide{INT64_MAX} + 1};
  if (op == Op::kFloorDiv) return over_corners(a, b, floor_divide);
  if (op == Op::kDiv) return over_corners(a, b, [](int64_t x, int64_t y) { return x / y; });
  return {op == Op::kRem && a.low < 0 ? 1 - b.high : 0,
          a.low >= 0 ? std::min(a.high, b.high - 1) : b.high - 1};
}

WideInterval exact_range(const ExprNode& node) {
  const auto operand = [&](size_t index) {
    return index < node.operands.size() ? node.operands[index]->range : Interval{};
  };
  const Interval a = operand(0);
  const Interval b = operand(1);
  const Interval shift = {std::clamp<int64_t>(b.low, 0, 63), std::clamp<int64_t>(b.high, 0, 63)};
  switch (node.op) {
    case Op::kConstant:
      return {node.payload, node.payload};
    case Op::kUndefined:
      return {0, 0};
    case Op::kAxis:
      return {0, std::max<int64_t>(a.high - 1, 0)};
    case Op::kSymbol:
    case Op::kLoad:
    case Op::kRead:
      return node.range;
    case Op::kSum:
      return sum_range(node);
    case Op::kAdd:
      return {Wide{a.low} + b.low, Wide{a.high} + b.high};
    case Op::kSub:
      return {Wide{a.low} - b.high, Wide{a.high} - b.low};
    case Op::kNegate:
      return {-Wide{a.high}, -Wide{a.low}};
    case Op::kMul:
      return product(a, b);
    case Op::kDiv:
    case Op::kRem:
    case Op::kFloorDiv:
    case Op::kMod:
      return division_range(node.op, a, b, node.dtype);
    case Op::kMin:
      return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::kMax:
      return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::kAnd:
    case Op::kOr:
    case Op::kXor:
      return bitwise_range(node.op, a, b);
    case Op::kShiftLeft:
      return over_corners(a, shift, [](Wide x, int64_t bits) { return x * (Wide{1} << bits); });
    case Op::kShiftRight:
      return over_corners(a, shift, [](int64_t x, int64_t bits) { return x >> bits; });
    case Op::kSelect:
      return {std::min(b.low, operand(2).low), std::max(b.high, operand(2).high)};
    case Op::kCast:
      return is_float(node.operands[0]->dtype) ? Interval{} : a;
    default:
      return Interval::of(node.dtype);
  }
}

}  // namespace

Interval Interval::of(DType dtype) {
  if (is_float(dtype) || dtype == DType::kIndex) return {};
  return {lowest_integer(dtype), highest_integer(dtype)};
}

Interval range_of(const ExprNode& node) {
  if (is_float(node.dtype)) return {};
  const WideInterval exact = exact_range(node);
  return node.dtype == DType::kIndex || exact.fits(node.dtype) ? exact.saturated() : Interval::of(node.dtype);
}

bool may_wrap(Expr expr) {
  const DType dtype = expr->dtype;
  return !is_float(dtype) && dtype != DType::kIndex && !exact_range(*expr).fits(dtype);
}

int64_t floor_divide(int64_t dividend, int64_t divisor) {
  const int64_t quotient = dividend / divisor;
  return dividend % divisor != 0 && (dividend < 0) != (divisor < 0) ? quotient - 1 : quotient;
}

}  // namespace fusewright
