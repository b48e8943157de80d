#pragma once

// Operators that write to places which the data chooses.

#include "import/ops/builder.h"

namespace fusewright {

// For each index over `shape`, a value and the subscripts in the base that it goes to.
struct Updates {
  Shape shape;
  std::function<Index(const Index&)> target;
  ElementFunction value;
};

// Of several updates that replace one element, the last wins.
enum class Combining { kReplace, kAdd, kMean, kMin, kMax };

// Unless `includes_base`, an element that is updated at all forgets its old value.
ValueId scattered(Builder& builder, ValueId base, const Updates& updates, Combining combining,
                  bool includes_base = true);

}  // namespace fusewright
