#pragma once

#include <functional>
#include <string>

#include "ir/graph.h"

namespace fusewright {

// Prints expressions for people and for cache keys. Nothing parses the text.
class ExprPrinter {
 public:
  // `name_of` names the value or buffer with a given number.
  explicit ExprPrinter(std::function<std::string(int64_t)> name_of = nullptr)
      : name_of_(std::move(name_of)) {}

  // One string per root. Values that are used twice are named, and defined by lines added to `definitions`.
  std::vector<std::string> print(std::span<const Expr> roots, std::string& definitions) const;

 private:
  std::string print_node(Expr expr, const std::vector<std::string>& inputs) const;

  std::function<std::string(int64_t)> name_of_;
};

// The C operator of an operation that has one, such as "+", or else nothing.
std::string_view operator_text(Op op);

// A kSum of already printed operands, with its largest strides first: "a * 8 - b + 1".
std::string sum_text(Expr sum, const std::vector<std::string>& operands);

std::string to_string(Expr expr);
std::string to_string(const Shape& shape);
std::string to_string(const Graph& graph);

}  // namespace fusewright
