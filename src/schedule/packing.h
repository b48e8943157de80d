#pragma once

#include <vector>

#include "ir/expr.h"

namespace fusewright {

// An order for the elements of a [k, n] matrix, as the digits of an element's position, the most significant
// first. Each digit is also a digit of k or of n. Row-major [4, 6] is {{kK, 1, 4}, {kN, 1, 6}}.
struct Packing {
  enum Dimension { kK, kN };

  struct Digit {
    Dimension dimension;
    int64_t stride;  // In that dimension.
    int64_t extent;
  };

  std::vector<Digit> digits;

  int64_t size() const;
  Expr position_of(Expr k, Expr n) const;
  Index element_at(Expr position) const;  // {k, n}
};

}  // namespace fusewright
