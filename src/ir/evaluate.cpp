#include "ir/evaluate.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "ir/interval.h"
#include "ir/rewrite.h"

namespace fusewright {
namespace {

double apply_to_floats(const ExprNode& node, double a, double b) {
  switch (node.op) {
    case Op::kAdd:
      return a + b;
    case Op::kSub:
      return a - b;
    case Op::kMul:
      return a * b;
    case Op::kDiv:
      return a / b;
    case Op::kRem:
      return std::fmod(a, b);
    case Op::kMin:
      return a < b || std::isnan(a) ? a : b;
    case Op::kMax:
      return a > b || std::isnan(a) ? a : b;
    case Op::kPow:
      return std::pow(a, b);
    case Op::kAtan2:
      return std::atan2(a, b);
    case Op::kNegate:
      return -a;
    case Op::kMath:
      return math_functions()[node.payload].apply(a);
    case Op::kRound:
      return round_to(node.stored, a);
    default:
      throw internal_error("operation {} does not apply to floats", static_cast<int>(node.op));
  }
}

int64_t divide_integers(Op op, int64_t a, int64_t b) {
  const bool wants_quotient = op == Op::kDiv || op == Op::kFloorDiv;
  if (b == 0) return 0;
  if (b == -1) return wants_quotient ? static_cast<int64_t>(-static_cast<uint64_t>(a)) : 0;
  const int64_t quotient = op == Op::kDiv || op == Op::kRem ? a / b : floor_divide(a, b);
  return wants_quotient ? quotient : static_cast<int64_t>(a - static_cast<uint64_t>(quotient) * b);
}

uint64_t apply_to_integers(Op op, int64_t a, int64_t b) {
  const auto bits = static_cast<uint64_t>(a);
  switch (op) {
    case Op::kAdd:
      return bits + b;
    case Op::kSub:
      return bits - b;
    case Op::kMul:
      return bits * b;
    case Op::kMin:
      return std::min(a, b);
    case Op::kMax:
      return std::max(a, b);
    case Op::kAnd:
      return a & b;
    case Op::kOr:
      return a | b;
    case Op::kXor:
      return a ^ b;
    case Op::kShiftLeft:
      return bits << (b & 63);
    case Op::kShiftRight:
      return a >> (b & 63);
    case Op::kNot:
      return a == 0;
    case Op::kNegate:
      return -bits;
    default:
      return divide_integers(op, a, b);
  }
}

int64_t wrapped(DType dtype, int64_t value) { return dtype == DType::kIndex ? value : wrap_to(dtype, value); }

Scalar converted(DType from, DType to, Scalar value) {
  if (is_float(to))
    return {.real = round_to(to, is_float(from) ? value.real : static_cast<double>(value.integer))};
  if (to == DType::kBool) return {.integer = is_float(from) ? value.real != 0 : value.integer != 0};
  if (!is_float(from)) return {.integer = wrapped(to, value.integer)};
  return {.integer = std::abs(value.real) < 0x1p63 ? wrapped(to, static_cast<int64_t>(value.real)) : 0};
}

template <class T>
Scalar compared(Op op, T a, T b) {
  return {.integer = op == Op::kLess ? a < b : op == Op::kLessEqual ? a <= b : a == b};
}

}  // namespace

std::span<const MathFunction> math_functions() {
  static const MathFunction functions[] = {
      {"fabs", ::fabs, 1},
      {"floor", ::floor, 1},
      {"ceil", ::ceil, 1},
      {"trunc", ::trunc, 1},
      {"rint", ::rint, 1},
      {"sqrt", ::sqrt, 8},
      {"exp", ::exp, 10},
      {"rsqrt", [](double x) { return 1 / std::sqrt(x); }, 8},
      {"exp2", ::exp2, 10},
      {"expm1", ::expm1, 20},
      {"log", ::log, 20},
      {"log2", ::log2, 20},
      {"log10", ::log10, 20},
      {"log1p", ::log1p, 25},
      {"sin", ::sin, 30},
      {"cos", ::cos, 30},
      {"tan", ::tan, 40},
      {"asin", ::asin, 30},
      {"acos", ::acos, 30},
      {"atan", ::atan, 30},
      {"sinh", ::sinh, 30},
      {"cosh", ::cosh, 30},
      {"tanh", ::tanh, 20},
      {"asinh", ::asinh, 50},
      {"acosh", ::acosh, 50},
      {"atanh", ::atanh, 40},
      {"erf", ::erf, 25},
      {"erfc", ::erfc, 40},
      {"lgamma", ::lgamma, 80},
      {"rough_exp2", ::exp2, 3},
      {"rough_reciprocal", [](double x) { return 1 / x; }, 3},
      {"saturate", [](double x) { return x > 0 ? std::fmin(x, 1) : 0; }, 1},
  };
  return functions;
}

Scalar value_of_constant(Expr constant) {
  return is_float(constant->dtype) ? Scalar{.real = constant.as_double()}
                                   : Scalar{.integer = constant->payload};
}

Scalar apply_op(const ExprNode& node, std::span<const Scalar> operands) {
  const Scalar a = operands[0];
  const Scalar b = operands.size() > 1 ? operands[1] : Scalar{};
  const DType operand_type = node.operands[0]->dtype;
  switch (node.op) {
    case Op::kSum: {
      auto total = static_cast<uint64_t>(node.payload);
      for (size_t term = 0; term < operands.size(); ++term) {
        total += static_cast<uint64_t>(operands[term].integer) * node.coefficients[term];
      }
      return {.integer = static_cast<int64_t>(total)};
    }
    case Op::kSelect:
      return operands[a.integer != 0 ? 1 : 2];
    case Op::kCast:
      return converted(operand_type, node.dtype, a);
    case Op::kToBits:
      return {.integer = wrapped(node.dtype, static_cast<int64_t>(encode_float(node.stored, a.real)))};
    case Op::kFromBits:
      return {.real =
                  decode_float(node.stored, a.integer & (~uint64_t{0} >> (64 - 8 * size_of(node.stored))))};
    case Op::kLess:
    case Op::kLessEqual:
    case Op::kEqual:
      return is_float(operand_type) ? compared(node.op, a.real, b.real)
                                    : compared(node.op, a.integer, b.integer);
    default:
      if (is_float(node.dtype)) return {.real = apply_to_floats(node, a.real, b.real)};
      return {.integer = wrapped(node.dtype,
                                 static_cast<int64_t>(apply_to_integers(node.op, a.integer, b.integer)))};
  }
}

Evaluator::Evaluator(std::span<const Expr> roots) : order_(post_order(roots)), values_(order_.size()) {
  for (const Expr expr : order_) {
    position_.emplace(expr, position_.size());
    auto& positions = operand_positions_.emplace_back();
    for (const Expr operand : inputs_of(expr)) positions.push_back(position_.at(operand));
  }
}

void Evaluator::run(const Leaves& leaves) {
  std::vector<Scalar> operands;
  for (size_t position = 0; position < order_.size(); ++position) {
    const Expr expr = order_[position];
    operands.clear();
    for (const size_t operand : operand_positions_[position]) operands.push_back(values_[operand]);
    if (expr.is(Op::kConstant) || expr.is(Op::kUndefined)) {
      values_[position] = value_of_constant(expr);
    } else if (operands.empty() || expr.is(Op::kLoad) || expr.is(Op::kRead)) {
      values_[position] = leaves(expr, operands);
    } else {
      values_[position] = apply_op(*expr, operands);
    }
  }
}

}  // namespace fusewright
