#include "emit/code_writer.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "base/text.h"
#include "emit/c_syntax.h"
#include "emit/triton/syntax.h"
#include "ir/arithmetic.h"
#include "ir/rewrite.h"

namespace fusewright {
namespace {

constexpr size_t kLongestInlineText = 64;
constexpr int kFirstFreshVariable = 10'000;

}  // namespace

CodeWriter::CodeWriter(const std::vector<Slot>& slots, Language language)
    : is_triton_(language == Language::kTriton) {
  for (const Slot& slot : slots) stems_.push_back(fresh(identifier_from(slot.name) + "_"));
}

void CodeWriter::add_line(const std::string& text) {
  text_ += (text.starts_with("#pragma") ? "" : std::string((is_triton_ ? 4 : 2) * scopes_.size(), ' ')) +
           text + "\n";
}

void CodeWriter::open(const std::string& header) {
  add_line(is_triton_ ? header + ":" : header.empty() ? "{" : header + " {");
  scopes_.emplace_back();
}

void CodeWriter::close(std::string_view ending) {
  scopes_.pop_back();
  if (!is_triton_) line("}}{}", ending);
}

std::string CodeWriter::fresh(const std::string& stem) {
  const int earlier = name_counts_[stem]++;
  return earlier == 0 ? stem : fresh(stem + std::to_string(earlier));
}

Expr CodeWriter::fresh_variable(DType dtype) { return variable(kFirstFreshVariable + variables_++, dtype); }

void CodeWriter::bind(Expr expr, std::string text) {
  if (!expr.is(Op::kConstant)) scopes_.back()[expr] = std::move(text);
}

const std::string* CodeWriter::find(Expr expr) const {
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto found = scope->find(expr); found != scope->end()) return &found->second;
  }
  return nullptr;
}

bool CodeWriter::knows(Expr expr) const { return find(expr) != nullptr; }

const std::string& CodeWriter::pointer(int64_t slot) {
  if (local_.contains(static_cast<int>(slot))) return local_pointer(slot);
  return used_[static_cast<int>(slot)] = stems_[slot] + "ptr";
}

std::vector<Expr> CodeWriter::unknown_parts(const std::vector<Expr>& roots) const {
  std::vector<Expr> order;
  std::unordered_set<Expr> seen;
  const auto visit = [&](const auto& self, Expr expr) -> void {
    if (knows(expr) || !seen.insert(expr).second) return;
    for (const Expr input : inputs_of(expr)) self(self, input);
    order.push_back(expr);
  };
  for (const Expr root : roots) visit(visit, root);
  return order;
}

std::string CodeWriter::define(Expr expr, const std::string& text) {
  const std::string name = fresh(expr.is(Op::kRead)             ? stems_[expr->payload] + "value"
                                 : expr->dtype == DType::kIndex ? "at"
                                                                : "t");
  is_triton_ ? line("{} = {}", name, without_parentheses(text))
             : line("const {} {} = {};", c_type(expr), name, without_parentheses(text));
  bind(expr, name);
  return name;
}

std::vector<std::string> CodeWriter::values(const std::vector<Expr>& roots) {
  const std::vector<Expr> order = unknown_parts(roots);
  std::unordered_map<Expr, int> uses;
  for (const Expr root : roots) ++uses[root];
  for (const Expr expr : order) {
    for (const Expr input : inputs_of(expr)) ++uses[input];
  }
  std::unordered_map<Expr, std::string> inline_texts;
  const auto text_of = [&](Expr expr) { return knows(expr) ? *find(expr) : inline_texts.at(expr); };
  for (const Expr expr : order) {
    FUSEWRIGHT_CHECK(!expr.is(Op::kAxis) && !expr.is(Op::kVariable),
                     "a kernel uses a value outside its scope");
    std::vector<std::string> inputs;
    for (const Expr input : inputs_of(expr)) inputs.push_back(text_of(input));
    const std::string text = expr.is(Op::kRead) ? (is_triton_ ? triton::load_text : read_text)(
                                                      expr, pointer(expr->payload), inputs)
                                                : (is_triton_ ? triton::text_of : c_text)(expr, inputs);
    const bool deserves_a_name =
        !inputs.empty() && (uses[expr] > 1 || expr.is(Op::kRead) || text.size() > kLongestInlineText);
    inline_texts[expr] = deserves_a_name ? define(expr, text) : text;
  }
  std::vector<std::string> texts;
  for (const Expr root : roots) texts.push_back(without_parentheses(text_of(root)));
  return texts;
}

std::vector<std::string> CodeWriter::named_values(const std::vector<Expr>& roots) {
  std::vector<std::string> texts = values(roots);
  for (size_t each = 0; each < roots.size(); ++each) {
    if (!inputs_of(roots[each]).empty())
      texts[each] = knows(roots[each]) ? *find(roots[each]) : define(roots[each], texts[each]);
  }
  return texts;
}

void CodeWriter::hoist(const std::vector<Expr>& roots, const std::vector<Expr>& axes) {
  uint64_t varying = 0;
  for (const Expr each : axes) varying |= each->axes;
  std::vector<Expr> invariant;
  std::unordered_set<Expr> seen;
  const auto consider = [&](Expr expr) {
    if ((expr->axes & varying) == 0 && !inputs_of(expr).empty() && !knows(expr) && seen.insert(expr).second)
      invariant.push_back(expr);
  };
  for (const Expr expr : unknown_parts(roots)) {
    if ((expr->axes & varying) != 0) std::ranges::for_each(inputs_of(expr), consider);
  }
  std::ranges::for_each(roots, consider);
  named_values(invariant);
}

}  // namespace fusewright
