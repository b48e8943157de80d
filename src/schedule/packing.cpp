#include "schedule/packing.h"

#include "ir/arithmetic.h"

namespace fusewright {

int64_t Packing::size() const {
  int64_t count = 1;
  for (const Digit& digit : digits) count *= digit.extent;
  return count;
}

Expr Packing::position_of(Expr k, Expr n) const {
  Expr position = 0;
  for (const Digit& digit : digits)
    position = position * digit.extent + (digit.dimension == kK ? k : n) / digit.stride % digit.extent;
  return position;
}

Index Packing::element_at(Expr position) const {
  Index element = {0, 0};
  for (auto digit = digits.rbegin(); digit != digits.rend(); position = position / digit->extent, ++digit) {
    element[digit->dimension] = element[digit->dimension] + position % digit->extent * digit->stride;
  }
  return element;
}

}  // namespace fusewright
