#pragma once

// Operators that move elements and compute nothing.

#include "import/ops/builder.h"

namespace fusewright {

// A value whose element at `index` is the source's at `source_index(index)`.
ValueId reindexed(Builder& builder, ValueId source, const Shape& shape,
                  const std::function<Index(Index)>& source_index);

ValueId reshaped(Builder& builder, ValueId source, const Shape& shape);
ValueId permuted(Builder& builder, ValueId source, const std::vector<int64_t>& order);

// The elements start, start + step, ... of one dimension, `count` of them.
struct Slice {
  int dimension;
  Expr start;
  Expr count;
  int64_t step = 1;
};

ValueId sliced(Builder& builder, ValueId source, const Slice& slice);
ValueId with_slice_replaced(Builder& builder, ValueId base, ValueId replacement, const Slice& slice);
ValueId joined(Builder& builder, const std::vector<ValueId>& parts, int dimension, const Shape& shape,
               DType dtype);

enum class PadMode { kConstant, kReflect, kReplicate };

// `before` has the padding in front of each dimension; it may be negative.
ValueId padded(Builder& builder, ValueId source, const Shape& shape, const Index& before, PadMode mode,
               Expr fill = {});

// The same bytes as another type, which rescales the last dimension if the sizes differ.
ValueId reinterpreted(Builder& builder, ValueId source, const Shape& shape, DType dtype);

// A subscript from a loaded integer. A negative one counts from the end, and one out of range is clamped.
Expr subscript_from(Expr loaded, Expr extent);

}  // namespace fusewright
