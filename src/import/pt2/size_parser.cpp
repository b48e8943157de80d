#include "import/pt2/size_parser.h"

#include <charconv>

#include "base/text.h"
#include "ir/arithmetic.h"

namespace fusewright::pt2 {
namespace {

constexpr int kMaxSizeDepth = 50;

Expr apply_size_function(std::string_view name, Expr a, Expr b) {
  static const std::map<std::string_view, Op> ops = {
      {"Add", Op::kAdd}, {"Mul", Op::kMul}, {"Min", Op::kMin}, {"Max", Op::kMax}};
  if (ops.contains(name)) return binary(ops.at(name), a, b);
  if (b->range.low <= 0) return {};
  if (name == "FloorDiv" || name == "CleanDiv") return a / b;
  if (name == "CeilDiv") return ceil_div(a, b);
  if (name == "Mod" || name == "PythonMod") return a % b;
  if (name == "Pow" && (b == 2 || b == 3)) return b == 2 ? a * a : a * a * a;
  return {};
}

// Consumes one call from the front of `text`.
Expr parse_call(std::string_view& text, const std::map<std::string, Expr>& symbols, int depth) {
  const size_t open = text.find('(');
  if (open == std::string_view::npos || depth > kMaxSizeDepth) return {};
  const std::string_view name = trim(text.substr(0, open));
  text.remove_prefix(open + 1);
  if (name == "Integer" || name == "Symbol") {
    const std::string_view inside = text.substr(0, text.find(')'));
    text.remove_prefix(std::min(inside.size() + 1, text.size()));
    int64_t number = 0;
    if (std::from_chars(inside.begin(), inside.end(), number).ec == std::errc()) return number;
    const std::vector<std::string> quoted = split(inside, '\'');
    return quoted.size() > 1 && symbols.contains(quoted[1]) ? symbols.at(quoted[1]) : Expr();
  }
  Expr result = parse_call(text, symbols, depth + 1);
  while (result && text.starts_with(',')) {
    text.remove_prefix(1);
    const Expr next = parse_call(text, symbols, depth + 1);
    result = next ? apply_size_function(name, result, next) : Expr();
  }
  if (!text.starts_with(')')) return {};
  text.remove_prefix(1);
  return result;
}

}  // namespace

Expr parse_size(std::string_view text, const std::map<std::string, Expr>& symbols) {
  return parse_call(text, symbols, 0);
}

}  // namespace fusewright::pt2
