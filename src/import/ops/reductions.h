#pragma once

// Reductions over some of a tensor's dimensions, and the operators made from them. Results keep the reduced
// dimensions with extent 1, so that they broadcast, and stay in the type that they were accumulated in.

#include "import/ops/builder.h"

namespace fusewright {

// Which dimensions of a shape are reduced.
class ReducedDimensions {
 public:
  // No dimensions means all of them.
  ReducedDimensions(Shape shape, const std::vector<int64_t>& dimensions);

  const Shape& shape() const { return shape_; }
  const Shape& kept() const { return kept_; }
  Expr count() const { return element_count(reduced_); }
  // The extent of the reduced dimensions that come last, whose elements lie side by side.
  Expr trailing_count() const;

  // The subscripts of the element at `position` in row-major order among those reduced into `row`.
  Index element(const Index& row, Expr position) const;

 private:
  Shape shape_;
  Shape kept_;
  Shape reduced_;
  std::vector<bool> is_reduced_;
};

// Two passes over a row cost one read while the row stays on chip. A longer row is summarised in chunks of
// this length, and the summaries are then merged.
std::optional<int64_t> chunk_length(const Builder& builder, const ReducedDimensions& over);

// The source as [rows..., chunk, element], and the two reductions that together equal `over`.
struct Chunks {
  ValueId source;
  ReducedDimensions within;
  ReducedDimensions across;
};

Chunks in_chunks(Builder& builder, const ReducedDimensions& over, ValueId source, int64_t length);

ValueId reduced(Builder& builder, const ReducedDimensions& over, Op op, DType dtype,
                const ElementFunction& element);

// The extreme value and its position.
std::vector<ValueId> arg_reduced(Builder& builder, const ReducedDimensions& over, Op op, ValueId source);

struct Moments {
  ValueId mean;
  ValueId squared_deviations;  // Their sum.
  ValueId rough_mean;  // These two add up to the mean, and hold more of its digits than one float can.
  ValueId mean_correction;

  // (element - mean) * scale. The correction comes last, where a fused multiply-add does not round it away.
  Expr scaled_deviation(const Builder& builder, Expr element, Expr scale, const Index& index) const {
    return (element - builder.at(rough_mean, index)) * scale - builder.at(mean_correction, index) * scale;
  }
};

// One reduction, which passes/moments.h usually replaces by a chain of cheaper ones.
Moments moments(Builder& builder, const ReducedDimensions& over, ValueId source);
Moments completed_moments(Builder& builder, const ReducedDimensions& over, ValueId rough, ValueId correction,
                          ValueId squares);

ValueId softmax(Builder& builder, ValueId source, int dimension, DType dtype, bool logarithm);

// The softmax over the last dimension, but with zeros in a row whose scores are all minus infinity.
ValueId zero_where_nothing_is_seen(Builder& builder, ValueId weights, ValueId scores);

// The running sum, product or log-sum-exp along a dimension, in the type that it was accumulated in.
ValueId scanned(Builder& builder, ValueId source, int dimension, const Monoid& monoid);

// The running extreme, and where it last occurred.
std::vector<ValueId> arg_scanned(Builder& builder, ValueId source, int dimension, Op op);

}  // namespace fusewright
