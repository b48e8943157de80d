#include "package/python_syntax.h"

#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "base/text.h"

namespace fusewright::python {
namespace {

constexpr size_t kLineWidth = 110;

bool is_control(char letter) { return (letter >= 0 && letter < ' ') || letter == '\x7f'; }

bool is_name_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

std::string escaped(std::string_view text, bool keeps_lines) {
  std::string result;
  for (const char letter : text) {
    if (letter == '\\' || letter == '"') result += '\\';
    const bool is_hidden = is_control(letter) && !(keeps_lines && letter == '\n');
    result += is_hidden ? fmt::format("\\x{:02x}", static_cast<int>(letter)) : std::string(1, letter);
  }
  return result;
}

}  // namespace

std::string string_literal(std::string_view text) { return '"' + escaped(text, false) + '"'; }

std::string block_literal(std::string_view text) {
  const bool can_be_raw = text.ends_with('\n') && std::ranges::none_of(text, [](char letter) {
                            return is_control(letter) && letter != '\n' && letter != '\t';
                          });
  for (const std::string_view quotes : {R"(""")", "'''"}) {
    if (can_be_raw && text.find(quotes) == std::string_view::npos)
      return fmt::format("r{0}{1}{0}", quotes, text);
  }
  return R"(""")" + escaped(text, true) + R"(""")";
}

std::string float_literal(double value) {
  const std::string text = fmt::format("{}", value);
  if (!std::isfinite(value)) return "float(\"" + text + "\")";
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

std::string json_literal(const Json& value) {
  if (value.is_null()) return "None";
  if (value.is_boolean()) return value ? "True" : "False";
  if (value.is_string()) return string_literal(value.get<std::string>());
  if (!value.is_array()) return dump_json(value);
  std::vector<std::string> items;
  for (const Json& item : value) items.push_back(json_literal(item));
  return tuple_of(items);
}

std::string dtype_literal(DType dtype) { return fmt::format("torch.{}", name_of(dtype)); }

std::string tuple_of(const std::vector<std::string>& items) {
  return "(" + join(items, ", ") + (items.size() == 1 ? ",)" : ")");
}

std::string bracketed(std::string_view opening, const std::vector<std::string>& items,
                      std::string_view closing, int indentation) {
  std::string line = fmt::format("{}{}{}", opening, join(items, ", "), closing);
  if (line.size() + indentation <= kLineWidth) return line;
  const std::string margin(indentation, ' ');
  return fmt::format("{}\n{}{}{}", opening,
                     join(items, "", [&](const std::string& item) { return margin + "    " + item + ",\n"; }),
                     margin, closing);
}

bool is_identifier(std::string_view name) {
  static const std::set<std::string_view> keywords = {
      "False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
      "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
      "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
      "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield"};
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
         std::ranges::all_of(name, is_name_letter) && !keywords.contains(name);
}

std::string Names::make(std::string_view wanted) {
  std::string stem;
  for (const char letter : wanted) stem += is_name_letter(letter) ? letter : '_';
  stem.erase(0, stem.find_first_not_of('_'));
  if (!is_identifier(stem)) stem = "v_" + stem;
  std::string name = stem;
  for (int count = 1; !taken_.insert(name).second; ++count) name = fmt::format("{}_{}", stem, count);
  return name;
}

}  // namespace fusewright::python
