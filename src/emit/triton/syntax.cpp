#include "emit/triton/syntax.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

#include "base/text.h"
#include "emit/c_syntax.h"
#include "ir/evaluate.h"
#include "ir/printer.h"

namespace fusewright::triton {
namespace {

std::string_view type_of(Expr expr) {
  return type_name(expr->dtype != DType::kIndex ? expr->dtype
                   : needs_64_bits(expr)        ? DType::kI64
                                                : DType::kI32);
}

std::string converted(const std::string& text, std::string_view type) {
  return fmt::format("{}.to({})", text, type);
}

std::string literal(Expr constant) {
  if (constant->dtype == DType::kBool) return constant->payload != 0 ? "True" : "False";
  const double value = constant.as_double();
  if (!std::isfinite(value)) return fmt::format("float(\"{}\")", std::isnan(value) ? NAN : value);
  std::string text = constant->dtype == DType::kF32 ? fmt::format("{}", static_cast<float>(value))
                     : is_float(constant->dtype)    ? fmt::format("{}", value)
                                                    : std::to_string(constant->payload);
  if (is_float(constant->dtype) && text.find_first_of(".e") == std::string::npos) text += ".0";
  return std::signbit(value) ? "(" + text + ")" : text;
}

// Whether Triton gives the bare number the constant's own type.
bool needs_no_type(Expr constant) {
  const double size = std::abs(constant.as_double());
  if (constant->dtype == DType::kF32)
    return size == 0 || !std::isfinite(size) || (size > FLT_MIN && size < FLT_MAX);
  return constant->dtype == DType::kIndex ? !needs_64_bits(constant) : constant->dtype == DType::kI32;
}

// Beside an operator, a bare number takes the other side's type.
std::string infix(Expr expr, std::string_view symbol, std::vector<std::string> inputs) {
  for (size_t side = 0; side < 2; ++side) {
    const DType dtype = expr[side]->dtype;
    const bool is_left_of_shift = side == 0 && (expr.is(Op::kShiftLeft) || expr.is(Op::kShiftRight));
    if (!expr[side].is(Op::kConstant) || dtype == DType::kIndex || dtype == DType::kBool) continue;
    inputs[side] = is_left_of_shift       ? full_text("", expr[side])
                   : dtype == DType::kF32 ? inputs[side]
                                          : literal(expr[side]);
  }
  return fmt::format("({} {} {})", inputs[0], symbol, inputs[1]);
}

std::vector<std::string> as_tensors(Expr expr, std::vector<std::string> inputs) {
  for (size_t each = 0; each < inputs.size(); ++each) {
    if (expr[each].is(Op::kConstant)) inputs[each] = full_text("", expr[each]);
  }
  return inputs;
}

std::string integer_division(Expr expr, const std::vector<std::string>& inputs) {
  const bool floors = expr.is(Op::kFloorDiv) || expr.is(Op::kMod);
  const bool wants_quotient = expr.is(Op::kFloorDiv) || expr.is(Op::kDiv);
  // Triton's own operators round towards zero.
  if (expr[1]->range.low > 0 && (expr[0]->range.low >= 0 || !floors))
    return infix(expr, wants_quotient ? "//" : "%", inputs);
  return call_text(floors           ? (wants_quotient ? "floor_div" : "floor_mod")
                   : wants_quotient ? "truncated_div"
                                    : "truncated_rem",
                   as_tensors(expr, inputs));
}

std::string extreme(Expr expr, std::vector<std::string> inputs) {
  if (expr->dtype == DType::kBool) return infix(expr, expr.is(Op::kMin) ? "&" : "|", inputs);
  if (is_float(expr->dtype)) inputs.emplace_back("tl.PropagateNan.ALL");
  return call_text(expr.is(Op::kMin) ? "tl.minimum" : "tl.maximum", inputs);
}

// Triton's own exp, log, sqrt and division are approximations.
std::string function_text(Expr expr, const std::vector<std::string>& inputs) {
  const std::string_view name = math_functions()[expr->payload].name;
  if (name == "fabs") return call_text("tl.abs", inputs);
  if (name == "floor" || name == "ceil") return call_text(fmt::format("tl.{}", name), inputs);
  if (name == "sqrt") return call_text(expr->dtype == DType::kF32 ? "tl.sqrt_rn" : "tl.sqrt", inputs);
  return call_text(fmt::format("libdevice.{}", name), inputs);
}

std::string conversion_text(Expr expr, const std::string& input) {
  const std::string_view encoding = std::array{
      "tl.uint8", "tl.uint16", "tl.uint32", "tl.uint64"}[std::countr_zero<unsigned>(size_of(expr->stored))];
  const auto through_storage = [&](const std::string& text, DType dtype) {
    return expr->stored == compute_type(expr->stored) ? text : converted(text, type_name(dtype));
  };
  if (expr.is(Op::kRound)) return converted(converted(input, type_name(expr->stored)), type_of(expr));
  if (expr.is(Op::kToBits))
    return converted(fmt::format("{}.to({}, bitcast=True)", through_storage(input, expr->stored), encoding),
                     type_of(expr));
  if (expr.is(Op::kFromBits))
    return through_storage(
        fmt::format("{}.to({}, bitcast=True)", converted(input, encoding), type_name(expr->stored)),
        expr->dtype);
  // A float reaches a narrow integer through a wide one, so that it wraps as PyTorch's does.
  const bool goes_through = is_float(expr[0]->dtype) && !is_float(expr->dtype) &&
                            expr->dtype != DType::kI32 && expr->dtype != DType::kI64;
  return converted(goes_through ? converted(input, "tl.int64") : input, type_of(expr));
}

// Where an index may pass 32 bits, all that goes into it is widened first.
std::vector<std::string> widened_if_needed(Expr expr, std::vector<std::string> inputs) {
  const auto is_wide = [](Expr each) { return each->dtype == DType::kIndex && needs_64_bits(each); };
  const bool widens = expr.is(Op::kSum) ? may_pass_32_bits_on_the_way(expr)
                                        : is_wide(expr) || std::ranges::any_of(expr->operands, is_wide);
  for (size_t each = 0; widens && each < inputs.size(); ++each) {
    if (expr[each]->dtype == DType::kIndex && !is_wide(expr[each]) && !expr[each].is(Op::kConstant))
      inputs[each] = converted(inputs[each], "tl.int64");
  }
  return inputs;
}

}  // namespace

std::string_view type_name(DType dtype) {
  static constexpr std::string_view kNames[] = {"tl.int1",       "tl.uint8",    "tl.int8",    "tl.uint16",
                                                "tl.int16",      "tl.uint32",   "tl.int32",   "tl.int64",
                                                "tl.float8e4nv", "tl.float8e5", "tl.float16", "tl.bfloat16",
                                                "tl.float32",    "tl.float64",  "tl.int64"};
  return kNames[static_cast<int>(dtype)];
}

std::string full_text(std::string_view shape, Expr constant) {
  return fmt::format("tl.full([{}], {}, {})", shape,
                     constant.is(Op::kConstant) ? without_parentheses(literal(constant)) : "0",
                     type_of(constant));
}

std::string address_text(const std::string& pointer, Expr offset, const std::string& offset_text,
                         uint64_t companion_axes) {
  const uint64_t missing = companion_axes & ~offset->axes;
  return fmt::format("{} + {}{}{}", pointer, offset_text, (missing & 1) != 0 ? " + 0 * row" : "",
                     (missing & 2) != 0 ? " + 0 * column" : "");
}

std::string raw_load_text(Expr access, const std::string& pointer, const std::vector<std::string>& inputs) {
  const bool is_byte_float = is_float(access->stored) && size_of(access->stored) == 1;
  const std::string mask =
      fmt::format(", {}, other={}", without_parentheses(inputs[1]), is_byte_float ? "0.0" : "0");
  return fmt::format("tl.load({}{})", address_text(pointer, access[0], inputs[0], access[1]->axes),
                     access[1].is_constant(1) ? "" : mask);
}

std::string load_text(Expr access, const std::string& pointer, const std::vector<std::string>& inputs) {
  const std::string loaded = raw_load_text(access, pointer, inputs);
  return access->stored == access->dtype ? loaded : converted(loaded, type_of(access));
}

std::string text_of(Expr expr, const std::vector<std::string>& given) {
  const std::vector<std::string> inputs = widened_if_needed(expr, given);
  switch (expr->op) {
    case Op::kConstant:
      return needs_no_type(expr) ? literal(expr) : full_text("", expr);
    case Op::kUndefined:
      return full_text("", expr);
    case Op::kSymbol:
      return fmt::format("size{}{}", expr->payload, needs_64_bits(expr) ? ".to(tl.int64)" : "");
    case Op::kSum:
      return "(" + sum_text(expr, inputs) + ")";
    case Op::kDiv:
      if (expr->dtype == DType::kF32) return call_text("tl.div_rn", inputs);
      return is_float(expr->dtype) ? infix(expr, "/", inputs) : integer_division(expr, inputs);
    case Op::kRem:
      return is_float(expr->dtype) ? call_text("libdevice.fmod", inputs) : integer_division(expr, inputs);
    case Op::kFloorDiv:
    case Op::kMod:
      return integer_division(expr, inputs);
    case Op::kMin:
    case Op::kMax:
      return extreme(expr, inputs);
    case Op::kPow:
    case Op::kAtan2:
      return call_text(expr.is(Op::kPow) ? "libdevice.pow" : "libdevice.atan2", inputs);
    case Op::kMath:
      return function_text(expr, inputs);
    case Op::kNot:
    case Op::kNegate:
      return fmt::format("({}{})", expr.is(Op::kNot) ? '~' : '-', inputs[0]);
    case Op::kSelect:
      return call_text("tl.where", inputs);
    case Op::kCast:
    case Op::kRound:
    case Op::kToBits:
    case Op::kFromBits:
      return conversion_text(expr, inputs[0]);
    default:
      return infix(expr, operator_text(expr->op), inputs);
  }
}

}  // namespace fusewright::triton
