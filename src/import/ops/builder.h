#pragma once

// Every importer builds its graph through this class and the functions beside it, so that an operator is
// defined once.

#include <functional>
#include <map>
#include <stdexcept>
#include <string>

#include "ir/arithmetic.h"
#include "ir/graph.h"
#include "ir/shape.h"

namespace fusewright {

// An operator, or a form of one, that has no definition in the IR.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

using ElementFunction = std::function<Expr(const Index& index)>;

// A value that is `base`, but for `value` at `target`. Those two are over the axes of `steps`.
struct Patch {
  ValueId base;
  Shape steps;
  Index target;
  Expr value;
};

class Builder {
 public:
  // Rows of up to `longest_whole_row` neighbouring elements stay on chip between passes over them.
  explicit Builder(Graph& graph, int64_t longest_whole_row = kLongestRowOfOneBlock)
      : graph_(graph), longest_whole_row_(longest_whole_row), lineage_(graph.values.size()) {}

  // Names and attributes the nodes that follow.
  void begin(std::string name, Origin origin);

  ValueId add_source(Value value);
  // Converts the element to `dtype`, but leaves a narrow float unrounded until it is stored.
  ValueId map(const Shape& shape, DType dtype, const ElementFunction& element);
  std::vector<ValueId> reduce(
      const Shape& shape, const Shape& reduced, const Monoid& monoid,
      const std::function<std::vector<Expr>(const Index& index, const Index& step)>& operands);
  // Sums a product over one axis.
  ValueId contract(const Shape& shape, Expr depth, DType factor_type,
                   const std::function<Expr(const Index& index, Expr step)>& product);
  // Says of the latest node, a sum of products, which type its factors have and whether TF32 will do.
  void describe_factors(DType factor_type, bool allows_tf32);
  std::vector<ValueId> scan(const Shape& shape, int dimension, const Monoid& monoid,
                            const std::function<std::vector<Expr>(const Index& index)>& operands);
  // At each of `steps`, combines `operand` into the element at `target`, which must lie within `shape`. `op`
  // is kAdd, or for integers kMin or kMax.
  ValueId scatter(const Shape& shape, const Shape& steps, Op op, DType dtype,
                  const std::function<Index(const Index& step)>& target, const ElementFunction& operand);
  std::vector<ValueId> call(Call call, std::vector<Value> results);
  // Gives back `made`, and remembers this other reading of it. See import/ops/patches.h.
  ValueId as_patch(ValueId made, Patch patch);
  const std::map<ValueId, Patch>& patches() const { return patches_; }

  Shape shape(ValueId value) const { return graph_.values[value].shape; }
  int rank(ValueId value) const { return static_cast<int>(graph_.values[value].shape.size()); }
  DType dtype(ValueId value) const { return graph_.values[value].dtype; }
  int64_t longest_whole_row() const { return longest_whole_row_; }

  // Broadcasts: the index may have more dimensions than the value, and anything where the value's extent
  // is 1.
  Expr at(ValueId value, const Index& index) const;

  // Whether a value depends on weights alone, and whether it is unpacked from integers or 8-bit floats.
  bool is_fixed(ValueId value) const { return lineage_[value].fixed; }
  bool is_decoded(ValueId value) const { return lineage_[value].decoded; }

 private:
  struct Lineage {
    bool fixed;
    bool decoded;
  };

  std::vector<ValueId> add_node(Node node, std::vector<Value> results);

  Graph& graph_;
  int64_t longest_whole_row_;
  std::vector<Lineage> lineage_;
  std::map<ValueId, Patch> patches_;
  std::string name_;
  int values_named_ = 0;
  Origin origin_;
};

// Counts a negative dimension from the end. A 0-d tensor takes 0 and -1.
int normalised_dimension(int64_t dimension, int rank);

// Throws Unsupported if the size is symbolic.
int64_t known_size(Expr size);

}  // namespace fusewright
