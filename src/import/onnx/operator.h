#pragma once

// One ONNX node while it is lowered. Whatever a lowering finds wrong or lacks, it throws as Unsupported.

#include "import/onnx/context.h"

namespace fusewright::onnx {

using Integers = std::vector<int64_t>;
using Results = std::vector<ValueId>;

void require(bool condition, const char* otherwise);
DType required_dtype(int64_t type);  // Refuses integers of under 8 bits.

class Operator {
 public:
  static constexpr ValueId kAbsent = -1;

  Operator(Context& context, const Operation& operation, std::vector<ValueId> inputs, int64_t opset);

  size_t input_count() const { return inputs_.size(); }
  size_t output_count() const { return operation_.outputs.size(); }
  bool has(size_t input) const { return input < inputs_.size() && inputs_[input] != kAbsent; }
  ValueId input(size_t input) const;
  Shape shape(size_t input = 0) const { return builder.shape(this->input(input)); }
  DType dtype(size_t input = 0) const { return builder.dtype(this->input(input)); }
  int rank(size_t input = 0) const { return builder.rank(this->input(input)); }
  Expr at(size_t input, const Index& index) const { return builder.at(this->input(input), index); }
  Expr scalar(size_t input) const;  // Of an input with one element.

  // An input's elements, which must be known when compiling. Only sizes may hold symbols.
  Shape sizes(size_t input) const;
  Integers constants(size_t input) const;
  std::vector<double> reals(size_t input) const;
  // Older opsets have as an attribute what newer ones have as an input.
  std::optional<Integers> attribute_or_input(const std::string& name, size_t input);

  // An attribute that no lowering asks for is an error.
  const Attribute* attribute(const std::string& name);
  int64_t integer(const std::string& name, std::optional<int64_t> otherwise = std::nullopt);
  bool flag(const std::string& name, bool otherwise = false) { return integer(name, otherwise) != 0; }
  double number(const std::string& name, double otherwise);
  Integers integers(const std::string& name, Integers otherwise = {});
  std::string text(const std::string& name, const std::string& otherwise);
  // One of `choices`, which are separated by spaces. The first is the default.
  std::string choice(const std::string& name, const std::string& choices);
  int axis(int64_t otherwise);  // Of the first input.
  void require_all_attributes_used() const;

  // A value with the first input's shape and type.
  ValueId map(const ElementFunction& element) const { return builder.map(shape(), dtype(), element); }

  // Sizes that cannot be compared now are compared at each run.
  void require_equal(Expr a, Expr b) const;
  void require_shape(size_t input, const Shape& expected) const;
  Shape broadcast(const Shape& a, const Shape& b) const;
  void require_broadcasts(size_t input, const Shape& to) const;
  // Checks at each run that an input's elements count into an extent, from either end.
  void check_subscripts(size_t input, const std::function<Expr(const Index&)>& extent) const;

  std::string place() const;  // "Gather 'embed'"

  Context& context;
  Builder& builder;
  const int64_t opset;

 private:
  const Operation& operation_;
  std::vector<ValueId> inputs_;
  std::set<std::string> used_;
};

// The type of a result that may be an integer of under 8 bits.
struct ElementType {
  explicit ElementType(int64_t type);
  ElementType(const Operator& op, size_t input);

  Interval range() const;

  DType dtype;
  int64_t number = 0;  // ONNX's, if it matters.
};

using Lowering = std::function<Results(Operator&)>;
using Lowerings = std::map<std::string, Lowering>;

// For an operator with one result. `types` are separated by spaces.
void define(Lowerings& table, const std::string& types, const std::function<ValueId(Operator&)>& lowering);

void add_elementwise(Lowerings& table);
void add_movement(Lowerings& table);
void add_indexing(Lowerings& table);
void add_reductions(Lowerings& table);
void add_linear(Lowerings& table);
void add_windows(Lowerings& table);
void add_attention(Lowerings& table);
void add_quantisation(Lowerings& table);
void add_resampling(Lowerings& table);
void add_recurrent(Lowerings& table);
void add_signals(Lowerings& table);
void add_selection(Lowerings& table);
void add_sparse(Lowerings& table);

// Helpers that several of those share.

Integers dimensions_between(int64_t first, int64_t end);
template <class T>
std::vector<T> part_of(const std::vector<T>& items, size_t first, size_t end = SIZE_MAX) {
  require(first <= std::min(end, items.size()), "an operand has too few dimensions");
  return {items.begin() + first, items.begin() + std::min(end, items.size())};
}
Expr chosen_by(Expr position, const std::vector<Expr>& choices);
ValueId converted(Builder& builder, ValueId value, DType dtype);
ValueId matrix_product(Operator& op, ValueId left, ValueId right);
ValueId convolved(Operator& op, ValueId input, ValueId weight);
// To the nearest finite value of an 8-bit float.
Expr saturated(Expr value, DType dtype);

}  // namespace fusewright::onnx
