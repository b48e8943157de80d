#pragma once

#include <fmt/core.h>

#include <functional>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "passes/group.h"

namespace fusewright {

enum class Language { kC, kTriton };

// Writes the body of a C++, CUDA or Triton function. An expression is computed once in the scope where it is
// first needed, and its name serves until that scope closes.
class CodeWriter {
 public:
  explicit CodeWriter(const std::vector<Slot>& slots, Language language = Language::kC);

  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    add_line(fmt::format(format, std::forward<Args>(args)...));
  }
  void open(const std::string& header);
  void close(std::string_view ending = "");

  // A name that nothing else in the function has.
  std::string fresh(const std::string& stem);
  // A variable that no group has, to be bound.
  Expr fresh_variable(DType dtype);
  // From here to the end of the scope, `text` stands for the expression.
  void bind(Expr expr, std::string text);
  bool knows(Expr expr) const;

  // Defines whatever the expressions share or read, and gives the text of each.
  std::vector<std::string> values(const std::vector<Expr>& roots);
  std::string value(Expr expr) { return values({expr})[0]; }
  // The same, safe to put beside an operator.
  std::string operand(Expr expr) {
    const std::string text = value(expr);
    return text.find(' ') == std::string::npos ? text : "(" + text + ")";
  }

  // The same, but what is not yet a name or a constant gets one.
  std::vector<std::string> named_values(const std::vector<Expr>& roots);

  // Defines now the largest parts of `roots` that do not vary with any of `axes`.
  void hoist(const std::vector<Expr>& roots, const std::vector<Expr>& axes);

  const std::string& pointer(int64_t slot);  // Also notes that the function uses the slot.
  // The same for a slot that is no parameter of the kernel, whose pointer the caller declares.
  const std::string& local_pointer(int64_t slot) {
    return local_[static_cast<int>(slot)] = stems_[slot] + "ptr";
  }
  std::string stem(int64_t slot) const { return stems_[slot]; }
  const std::map<int, std::string>& used_pointers() const { return used_; }
  const std::string& text() const { return text_; }

 private:
  void add_line(const std::string& text);
  const std::string* find(Expr expr) const;
  std::vector<Expr> unknown_parts(const std::vector<Expr>& roots) const;
  std::string define(Expr expr, const std::string& text);

  bool is_triton_;
  int variables_ = 0;
  std::vector<std::string> stems_;
  std::map<int, std::string> used_;
  std::map<int, std::string> local_;
  std::map<std::string, int> name_counts_;
  std::vector<std::unordered_map<Expr, std::string>> scopes_{1};
  std::string text_;
};

}  // namespace fusewright
