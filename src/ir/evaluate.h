#pragma once

// What each operation means. The constant folder and the interpreter both ask here.

#include <functional>
#include <span>
#include <string_view>
#include <unordered_map>

#include "ir/expr.h"

namespace fusewright {

// A float uses `real`; every other type uses `integer`.
struct Scalar {
  double real = 0;
  int64_t integer = 0;
};

struct MathFunction {
  std::string_view name;  // C's, for double.
  double (*apply)(double);
  int cost;  // In simple operations.
};

std::span<const MathFunction> math_functions();

Scalar value_of_constant(Expr constant);

// Applies a node that has operands, other than a load, to their values. Floats are computed in float64.
Scalar apply_op(const ExprNode& node, std::span<const Scalar> operands);

// Expressions flattened once, to be evaluated many times.
class Evaluator {
 public:
  // Gives the value of an axis, symbol, variable, load or read. Only the last two have operands.
  using Leaves = std::function<Scalar(Expr leaf, std::span<const Scalar> operands)>;

  explicit Evaluator(std::span<const Expr> roots);

  void run(const Leaves& leaves);
  Scalar operator[](Expr expr) const { return values_[position_.at(expr)]; }

 private:
  std::vector<Expr> order_;
  std::vector<std::vector<size_t>> operand_positions_;
  std::unordered_map<Expr, size_t> position_;
  std::vector<Scalar> values_;
};

}  // namespace fusewright
