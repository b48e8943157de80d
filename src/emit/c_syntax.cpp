#include "emit/c_syntax.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/text.h"
#include "ir/evaluate.h"
#include "ir/interval.h"
#include "ir/printer.h"

namespace fusewright {
namespace {

bool is_narrow_float(DType dtype) { return is_float(dtype) && size_of(dtype) < 4; }

// The type that an operation's operands are brought to.
std::string_view operand_type(Expr expr) {
  const bool is_wide = expr->dtype == DType::kIndex && std::ranges::any_of(expr->operands, needs_64_bits);
  return is_wide ? "i64" : c_type(expr);
}

std::string constant_text(Expr constant) {
  if (constant->dtype == DType::kBool) return constant->payload != 0 ? "true" : "false";
  if (!is_float(constant->dtype)) {
    if (constant->payload == INT64_MIN ||
        (constant->payload == INT32_MIN && constant->dtype == DType::kI32)) {
      return fmt::format("({} - 1)", constant->payload + 1);
    }
    const char* suffix = constant->dtype == DType::kU32 ? "u" : c_type(constant) == "i64" ? "LL" : "";
    return fmt::format(fmt::runtime(constant->payload < 0 ? "({}{})" : "{}{}"), constant->payload, suffix);
  }
  const double value = constant.as_double();
  const bool is_single = constant->dtype == DType::kF32;
  if (!std::isfinite(value)) {
    const std::string special =
        fmt::format("bit_cast<float>({:#x}u)", std::bit_cast<uint32_t>(static_cast<float>(value)));
    return is_single ? special : fmt::format("double({})", special);
  }
  std::string text = is_single ? fmt::format("{}", static_cast<float>(value)) : fmt::format("{}", value);
  text += std::string(text.find_first_of(".e") == std::string::npos ? ".0" : "") + (is_single ? "f" : "");
  return std::signbit(value) ? "(" + text + ")" : text;
}

std::string math_text(std::string_view function, Expr expr, const std::vector<std::string>& inputs) {
  return call_text(std::string(function) + (expr->dtype == DType::kF32 ? "f" : ""), inputs);
}

std::string division_text(Expr expr, const std::vector<std::string>& inputs) {
  const bool floors = expr.is(Op::kFloorDiv) || expr.is(Op::kMod);
  const bool wants_quotient = expr.is(Op::kFloorDiv) || expr.is(Op::kDiv);
  const int64_t divisor = expr[1].as_integer().value_or(0);
  const bool is_natural = expr[0]->range.low >= 0 && expr[1]->range.low > 0;
  if (divisor > 0 && std::has_single_bit<uint64_t>(divisor) && (floors || is_natural)) {
    return wants_quotient ? fmt::format("({} >> {})", inputs[0], std::countr_zero<uint64_t>(divisor))
                          : fmt::format("({} & {})", inputs[0], divisor - 1);
  }
  if (is_natural) {  // Unsigned division is the quicker.
    const std::string dividend = call_text(operand_type(expr) == "i64" ? "u64" : "u32", {inputs[0]});
    return fmt::format("{}({} {} {})", c_type(expr), dividend, wants_quotient ? '/' : '%', inputs[1]);
  }
  const char* function = floors           ? (wants_quotient ? "floor_div" : "floor_mod")
                         : wants_quotient ? "truncated_div"
                                          : "truncated_rem";
  return call_text(fmt::format("{}<{}>", function, operand_type(expr)), inputs);
}

std::string index_sum_text(Expr sum, std::vector<std::string> inputs) {
  for (size_t term = 0; term < inputs.size() && may_pass_32_bits_on_the_way(sum); ++term) {
    if (!needs_64_bits(sum[term])) inputs[term] = call_text("i64", {inputs[term]});
  }
  return "(" + sum_text(sum, inputs) + ")";
}

std::string operator_expression(Expr expr, const std::vector<std::string>& inputs) {
  const std::string_view symbol = operator_text(expr->op);
  const std::string_view type = c_type(expr);
  if (may_wrap(expr) ||
      (expr.is(Op::kShiftLeft) && expr[0]->range.low < 0)) {  // Only unsigned arithmetic may wrap.
    return fmt::format("{}({} {} {})", type, call_text(type == "i64" ? "u64" : "u32", {inputs[0]}), symbol,
                       inputs[1]);
  }
  const bool widens = expr->dtype == DType::kIndex && needs_64_bits(expr);
  return fmt::format("({} {} {})", widens ? call_text("i64", {inputs[0]}) : inputs[0], symbol, inputs[1]);
}

std::string cast_text(Expr expr, const std::string& input) {
  // A float reaches a narrow integer through a wide one, so that it wraps as PyTorch's does.
  const bool goes_through = is_float(expr[0]->dtype) && !is_float(expr->dtype) &&
                            expr->dtype != DType::kI32 && expr->dtype != DType::kI64;
  return call_text(c_type(expr),
                   {goes_through ? call_text(expr->dtype == DType::kU32 ? "i64" : "i32", {input}) : input});
}

std::string_view encoding_type(DType dtype) {
  return std::array{"u8", "u16", "u32", "u64"}[std::countr_zero<unsigned>(size_of(dtype))];
}

}  // namespace

bool needs_64_bits(Expr index) { return !index->range.within({INT32_MIN + 1, INT32_MAX}); }

bool may_pass_32_bits_on_the_way(Expr sum) {
  double reach = std::abs(static_cast<double>(sum->payload));
  for (size_t term = 0; term < sum->operands.size(); ++term) {
    const double largest = std::max(std::abs(static_cast<double>(sum[term]->range.low)),
                                    static_cast<double>(sum[term]->range.high));
    reach += largest * std::abs(static_cast<double>(sum->coefficients[term]));
  }
  return reach > INT32_MAX;
}

std::string_view storage_type(DType dtype) {
  static constexpr std::string_view kNames[] = {"u8",  "u8",   "i8",    "u16",    "i16",
                                                "u32", "i32",  "i64",   "f8e4m3", "f8e5m2",
                                                "f16", "bf16", "float", "double", "i64"};
  return kNames[static_cast<int>(dtype)];
}

std::string_view c_type(Expr expr) {
  if (expr->dtype == DType::kIndex) return needs_64_bits(expr) ? "i64" : "int";
  return expr->dtype == DType::kBool ? "bool" : storage_type(expr->dtype);
}

std::string from_storage(DType stored, const std::string& text) {
  return stored == DType::kBool    ? "(" + text + " != 0)"
         : is_narrow_float(stored) ? call_text("widen", {text})
                                   : text;
}

std::string to_storage(DType stored, const std::string& text) {
  return is_narrow_float(stored) ? call_text(fmt::format("narrow<{}>", storage_type(stored)), {text}) : text;
}

std::string read_text(Expr access, const std::string& pointer, const std::vector<std::string>& inputs) {
  const std::string element =
      from_storage(access->stored, fmt::format("{}[{}]", pointer, without_parentheses(inputs[0])));
  return access[1].is_constant(1) ? element
                                  : fmt::format("({} ? {} : {}(0))", inputs[1], element, c_type(access));
}

std::string c_text(Expr expr, const std::vector<std::string>& inputs) {
  switch (expr->op) {
    case Op::kConstant:
      return constant_text(expr);
    case Op::kUndefined:
      return fmt::format("{}(0)", c_type(expr));
    case Op::kSymbol:
      return fmt::format("{}(size{})", c_type(expr), expr->payload);
    case Op::kSum:
      return index_sum_text(expr, inputs);
    case Op::kDiv:
      return is_float(expr->dtype) ? operator_expression(expr, inputs) : division_text(expr, inputs);
    case Op::kRem:
      return is_float(expr->dtype) ? math_text("fmod", expr, inputs) : division_text(expr, inputs);
    case Op::kFloorDiv:
    case Op::kMod:
      return division_text(expr, inputs);
    case Op::kMin:
    case Op::kMax:
      return call_text(fmt::format("{}<{}>", expr.is(Op::kMin) ? "minimum" : "maximum", operand_type(expr)),
                       inputs);
    case Op::kPow:
    case Op::kAtan2:
      return math_text(expr.is(Op::kPow) ? "pow" : "atan2", expr, inputs);
    case Op::kMath:
      return math_text(math_functions()[expr->payload].name, expr, inputs);
    case Op::kNot:
    case Op::kNegate:
      return fmt::format("({}{})", expr.is(Op::kNot) ? '!' : '-', inputs[0]);
    case Op::kSelect:
      return fmt::format("({} ? {} : {})", inputs[0], inputs[1], inputs[2]);
    case Op::kCast:
      return cast_text(expr, inputs[0]);
    case Op::kRound:
      return from_storage(expr->stored, to_storage(expr->stored, inputs[0]));
    case Op::kToBits:
      return call_text(c_type(expr), {call_text(fmt::format("bit_cast<{}>", encoding_type(expr->stored)),
                                                {to_storage(expr->stored, inputs[0])})});
    case Op::kFromBits:
      return from_storage(expr->stored, call_text(fmt::format("bit_cast<{}>", storage_type(expr->stored)),
                                                  {call_text(encoding_type(expr->stored), inputs)}));
    default:
      return operator_expression(expr, inputs);
  }
}

std::string call_text(std::string_view function, const std::vector<std::string>& inputs) {
  return fmt::format("{}({})", function, join(inputs, ", ", without_parentheses));
}

std::string without_parentheses(const std::string& text) {
  int depth = 0;
  for (size_t place = 0; place + 1 < text.size(); ++place) {
    depth += (text[place] == '(') - (text[place] == ')');
    if (depth == 0) return text;
  }
  return text.size() > 2 ? text.substr(1, text.size() - 2) : text;
}

std::string identifier_from(std::string_view name) {
  std::string identifier;
  for (const char letter : name.substr(0, 48)) {
    const bool is_plain = (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
                          (letter >= '0' && letter <= '9');
    if (is_plain || (!identifier.empty() && identifier.back() != '_')) identifier += is_plain ? letter : '_';
  }
  if (identifier.ends_with('_')) identifier.pop_back();
  return identifier.empty() || identifier[0] <= '9' ? "v" + identifier : identifier;
}

std::string comment_from(std::string_view text) {
  std::string comment = "// ";
  for (const char letter : text.substr(0, 200))
    comment += letter < ' ' || letter > '~' || letter == '\\' ? ' ' : letter;
  return std::string(trim(comment)) + "\n";
}

}  // namespace fusewright
