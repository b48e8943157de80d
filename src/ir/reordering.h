#pragma once

#include <algorithm>

#include "ir/expr.h"

namespace fusewright {

// A shape or an index with one of its dimensions moved to the end.
inline Index with_last(size_t dimension, Index index) {
  const auto moved = index.begin() + static_cast<int64_t>(dimension);
  std::rotate(moved, moved + 1, index.end());
  return index;
}

// The inverse of that.
inline Index with_last_at(size_t dimension, Index index) {
  std::rotate(index.begin() + static_cast<int64_t>(dimension), index.end() - 1, index.end());
  return index;
}

}  // namespace fusewright
