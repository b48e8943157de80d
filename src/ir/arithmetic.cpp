#include "ir/arithmetic.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "ir/interval.h"
#include "ir/polynomial.h"

namespace fusewright {
namespace {

// Interns a node, or its value where that is already known.
Expr folded(ExprNode node) {
  if (std::ranges::all_of(node.operands, [](Expr operand) { return operand.is(Op::kConstant); })) {
    std::vector<Scalar> values;
    for (const Expr operand : node.operands) values.push_back(value_of_constant(operand));
    return constant(apply_op(node, values), node.dtype);
  }
  const Expr result = Expr::intern(std::move(node));
  return result->range.low == result->range.high ? integer(result->range.low, result->dtype) : result;
}

bool is_comparison(Op op) { return op == Op::kLess || op == Op::kLessEqual || op == Op::kEqual; }

void adopt_types(Expr& a, Expr& b) {
  if (a->dtype == b->dtype) return;
  Expr& plain = a->dtype == DType::kIndex ? a : b;
  FUSEWRIGHT_CHECK(plain->dtype == DType::kIndex && plain.is(Op::kConstant), "an operation mixes {} and {}",
                   name_of(a->dtype), name_of(b->dtype));
  plain = integer(plain->payload, (&plain == &a ? b : a)->dtype);
}

// The index that an integer was made from, as torch.arange's are.
std::optional<Expr> as_index(Expr value) {
  if (is_float(value->dtype) || value->dtype == DType::kBool) return std::nullopt;
  if (value.is(Op::kConstant) && value->range.within(Interval::of(DType::kI32))) return Expr(value->payload);
  if (value.is(Op::kCast) && value[0]->dtype == DType::kIndex && !may_wrap(value)) return value[0];
  return std::nullopt;
}

std::optional<Expr> simplify_indices(Op op, Expr a, Expr b) {
  switch (op) {
    case Op::kAdd:
    case Op::kSub: {
      Polynomial sum(a);
      sum.add(b, op == Op::kAdd ? 1 : -1);
      return sum.to_expr();
    }
    case Op::kMul:
      return multiply_indices(a, b);
    case Op::kFloorDiv:
      return floor_divide_index(a, b);
    case Op::kMod:
      return index_modulo(a, b);
    case Op::kLess:
      return index_is_negative(a - b);
    case Op::kLessEqual:
      return index_is_negative(a - b - 1);
    case Op::kMin:
    case Op::kMax:
      if (provably_less(a, b + 1)) return op == Op::kMin ? a : b;
      if (provably_less(b, a + 1)) return op == Op::kMin ? b : a;
      return std::nullopt;
    default:
      return std::nullopt;
  }
}

// Arithmetic on positions stays in the index algebra for as long as nothing wraps.
std::optional<Expr> lift_to_indices(Op op, Expr a, Expr b) {
  const auto left = as_index(a);
  auto right = as_index(b);
  if (!left || !right || (a.is(Op::kConstant) && b.is(Op::kConstant))) return std::nullopt;
  if (is_comparison(op)) return binary(op, *left, *right);
  if ((op == Op::kDiv || op == Op::kRem) && (*left)->range.low >= 0)
    op = op == Op::kDiv ? Op::kFloorDiv : Op::kMod;
  const bool divides = (op == Op::kFloorDiv || op == Op::kMod) && right->as_integer().value_or(0) > 0;
  const bool is_ring_op = op == Op::kAdd || op == Op::kSub || op == Op::kMul;
  if (!divides && (!is_ring_op || may_wrap(Expr::intern({op, a->dtype, {a, b}})))) return std::nullopt;
  return cast(binary(op, *left, *right), a->dtype);
}

std::optional<Expr> simplify_integers(Op op, Expr a, Expr b) {
  const Interval x = a->range;
  const Interval y = b->range;
  switch (op) {
    case Op::kLess:
      if (x.high < y.low || x.low >= y.high || a == b) return boolean(x.high < y.low);
      break;
    case Op::kLessEqual:
      if (x.high <= y.low || x.low > y.high || a == b) return boolean(x.low <= y.high);
      break;
    case Op::kEqual:
      if (x.high < y.low || x.low > y.high || a == b) return boolean(a == b);
      break;
    case Op::kMin:
    case Op::kMax:
      if (x.high <= y.low || x.low >= y.high) return (op == Op::kMin) == (x.high <= y.low) ? a : b;
      break;
    case Op::kAnd:
      if (a == b || (y.low == y.high && x.within({0, y.low}) && std::has_single_bit(uint64_t(y.low) + 1)))
        return a;
      break;
    case Op::kOr:
      if (a->dtype == DType::kBool && b.is_constant(1)) return b;
      [[fallthrough]];
    case Op::kAdd:
    case Op::kSub:
    case Op::kXor:
    case Op::kShiftLeft:
    case Op::kShiftRight:
      if (b.is_constant(0)) return a;
      break;
    case Op::kMul:
    case Op::kDiv:
    case Op::kFloorDiv:
      if (b.is_constant(1)) return a;
      break;
    default:
      break;
  }
  return std::nullopt;
}

std::optional<Expr> simplify_floats(Op op, Expr a, Expr b) {
  if (!b.is(Op::kConstant)) return std::nullopt;
  const double value = b.as_double();
  if ((op == Op::kMul || op == Op::kDiv) && value == 1) return a;
  int exponent = 0;
  if (op == Op::kDiv && std::abs(std::frexp(value, &exponent)) == 0.5 && std::abs(exponent) < 100) {
    return a * real(1 / value, a->dtype);
  }
  return std::nullopt;
}

bool commutes(Op op) {
  return op == Op::kAdd || op == Op::kMul || op == Op::kAnd || op == Op::kOr || op == Op::kXor ||
         op == Op::kEqual;
}

Interval within_type(Interval range, DType dtype) {
  return {std::max(range.low, Interval::of(dtype).low), std::min(range.high, Interval::of(dtype).high)};
}

}  // namespace

Expr real(double value, DType dtype) {
  dtype = compute_type(dtype);
  if (!is_float(dtype)) return cast(real(value, DType::kF64), dtype);
  return Expr::intern(
      {.op = Op::kConstant, .dtype = dtype, .payload = std::bit_cast<int64_t>(round_to(dtype, value))});
}

Expr integer(int64_t value, DType dtype) {
  if (is_float(dtype)) return real(static_cast<double>(value), dtype);
  if (dtype == DType::kBool) value = value != 0;
  return Expr::intern({.op = Op::kConstant,
                       .dtype = dtype,
                       .payload = dtype == DType::kIndex ? value : wrap_to(dtype, value)});
}

Expr constant(Scalar value, DType dtype) {
  return is_float(dtype) ? real(value.real, dtype) : integer(value.integer, dtype);
}

Expr undefined(DType dtype) { return Expr::intern({Op::kUndefined, compute_type(dtype)}); }

Expr variable(int64_t number, DType dtype) {
  return Expr::intern({Op::kVariable, compute_type(dtype), {}, number});
}

Expr boolean(bool value) { return integer(value, DType::kBool); }

Expr axis(int number, Expr extent) {
  FUSEWRIGHT_CHECK(number < kMaxAxes, "an operation has more than {} axes", kMaxAxes);
  return extent->range.high <= 1 ? Expr(0) : Expr::intern({Op::kAxis, DType::kIndex, {extent}, number});
}

Expr symbol(int64_t number, Interval range) {
  return Expr::intern({.op = Op::kSymbol, .dtype = DType::kIndex, .payload = number, .range = range});
}

Expr load(int64_t value, DType stored, Index index, Interval range) {
  return Expr::intern(
      {Op::kLoad, compute_type(stored), std::move(index), value, stored, {}, within_type(range, stored)});
}

Expr read(int64_t buffer, DType stored, Expr offset, Expr mask, Interval range) {
  if (mask.is_constant(0)) return integer(0, stored);
  if (!mask.is_constant(1)) range = {std::min<int64_t>(range.low, 0), std::max<int64_t>(range.high, 0)};
  return Expr::intern(
      {Op::kRead, compute_type(stored), {offset, mask}, buffer, stored, {}, within_type(range, stored)});
}

Expr binary(Op op, Expr a, Expr b) {
  adopt_types(a, b);
  if (commutes(op) && a.is(Op::kConstant)) std::swap(a, b);
  const DType dtype = a->dtype;
  std::optional<Expr> simpler;
  if (dtype == DType::kIndex) simpler = simplify_indices(op, a, b);
  if (!simpler) simpler = is_float(dtype) ? simplify_floats(op, a, b) : simplify_integers(op, a, b);
  if (!simpler && dtype != DType::kIndex) simpler = lift_to_indices(op, a, b);
  return simpler ? *simpler : folded({op, is_comparison(op) ? DType::kBool : dtype, {a, b}});
}

Expr operator/(Expr a, Expr b) {
  return binary(is_float(a->dtype) || is_float(b->dtype) ? Op::kDiv : Op::kFloorDiv, a, b);
}

Expr operator-(Expr a) {
  if (!is_float(a->dtype)) return Expr(0) - a;
  return a.is(Op::kNegate) ? a[0] : folded({Op::kNegate, a->dtype, {a}});
}

Expr logical_not(Expr a) { return a.is(Op::kNot) ? a[0] : folded({Op::kNot, DType::kBool, {a}}); }

bool is_math(Expr expr, std::string_view function) {
  return expr.is(Op::kMath) && math_functions()[expr->payload].name == function;
}

Expr math(std::string_view function, Expr a) {
  const auto found = std::ranges::find(math_functions(), function, &MathFunction::name);
  FUSEWRIGHT_CHECK(found != math_functions().end() && is_float(a->dtype), "there is no {} of {}", function,
                   name_of(a->dtype));
  return folded({Op::kMath, a->dtype, {a}, found - math_functions().begin()});
}

Expr select(Expr condition, Expr if_true, Expr if_false) {
  adopt_types(if_true, if_false);
  if (condition.is(Op::kNot)) return select(condition[0], if_false, if_true);
  if (condition.is_constant(1) || if_true == if_false || if_false.is(Op::kUndefined)) return if_true;
  if (condition.is_constant(0) || if_true.is(Op::kUndefined)) return if_false;
  if (if_true.is(Op::kSelect) && if_true[0] == condition) return select(condition, if_true[1], if_false);
  if (if_false.is(Op::kSelect) && if_false[0] == condition) return select(condition, if_true, if_false[2]);
  return folded({Op::kSelect, if_true->dtype, {condition, if_true, if_false}});
}

Expr promote(Expr value, DType dtype) {
  dtype = compute_type(dtype);
  if (value->dtype == dtype) return value;
  if (value.is(Op::kUndefined)) return undefined(dtype);
  if (dtype == DType::kBool) return logical_not(equal(value, 0));
  if (value.is(Op::kCast)) {
    const bool kept_every_value = is_float(value->dtype) ? exactly_fits(value[0], value->dtype)
                                                         : !is_float(value[0]->dtype) && !may_wrap(value);
    if (kept_every_value) return promote(value[0], dtype);
  }
  return folded({Op::kCast, dtype, {value}});
}

Expr cast(Expr value, DType dtype) {
  value = promote(value, dtype);
  if (value->dtype == dtype || exactly_fits(value, dtype)) return value;
  return folded({.op = Op::kRound, .dtype = value->dtype, .operands = {value}, .stored = dtype});
}

Expr to_bits(Expr value, DType stored_float, DType integer_type) {
  if (value.is(Op::kFromBits) && value->stored == stored_float) return cast(value[0], integer_type);
  return folded({.op = Op::kToBits, .dtype = integer_type, .operands = {value}, .stored = stored_float});
}

Expr from_bits(Expr bits, DType stored_float) {
  return folded(
      {.op = Op::kFromBits, .dtype = compute_type(stored_float), .operands = {bits}, .stored = stored_float});
}

bool exactly_fits(Expr value, DType float_type) {
  if (!is_float(value->dtype)) {
    const auto limit = static_cast<int64_t>(2 / epsilon_of(float_type));
    return value->range.within({-limit, limit});
  }
  if (size_of(value->dtype) <= size_of(float_type)) return true;
  switch (value->op) {
    case Op::kUndefined:
      return true;
    case Op::kConstant:
      return round_to(float_type, value.as_double()) == value.as_double();
    case Op::kLoad:
    case Op::kRead:
    case Op::kRound:
    case Op::kFromBits:
      return value->stored == float_type || size_of(value->stored) < size_of(float_type);
    case Op::kCast:
    case Op::kNegate:
      return exactly_fits(value[0], float_type);
    case Op::kSelect:
      return exactly_fits(value[1], float_type) && exactly_fits(value[2], float_type);
    default:
      return false;
  }
}

Expr rebuild(Expr expr, std::vector<Expr> operands) {
  if (operands == expr->operands) return expr;
  switch (expr->op) {
    case Op::kAxis:
      return axis(static_cast<int>(expr->payload), operands[0]);
    case Op::kVariable:
      return Expr::intern({Op::kVariable, expr->dtype, std::move(operands), expr->payload});
    case Op::kLoad:
      return load(expr->payload, expr->stored, std::move(operands), expr->range);
    case Op::kRead:
      return read(expr->payload, expr->stored, operands[0], operands[1], expr->range);
    case Op::kSum: {
      Polynomial sum(expr->payload);
      for (size_t term = 0; term < operands.size(); ++term) sum.add(operands[term], expr->coefficients[term]);
      return sum.to_expr();
    }
    case Op::kNot:
      return logical_not(operands[0]);
    case Op::kNegate:
      return -operands[0];
    case Op::kMath:
      return math(math_functions()[expr->payload].name, operands[0]);
    case Op::kSelect:
      return select(operands[0], operands[1], operands[2]);
    case Op::kCast:
      return promote(operands[0], expr->dtype);
    case Op::kRound:
      return cast(operands[0], expr->stored);
    case Op::kToBits:
      return to_bits(operands[0], expr->stored, expr->dtype);
    case Op::kFromBits:
      return from_bits(operands[0], expr->stored);
    default:
      return binary(expr->op, operands.at(0), operands.at(1));
  }
}

}  // namespace fusewright
