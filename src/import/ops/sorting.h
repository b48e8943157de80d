#pragma once

#include "import/ops/builder.h"

namespace fusewright {

struct Sorted {
  ValueId values;
  ValueId positions;  // In the source, as int64.
};

// The first `count` elements along a dimension after a stable sort, in which NaN is the largest value.
Sorted sorted(Builder& builder, ValueId source, int dimension, bool descending, Expr count);

}  // namespace fusewright
