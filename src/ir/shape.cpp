#include "ir/shape.h"

#include "ir/arithmetic.h"

namespace fusewright {

Expr element_count(const Shape& shape) {
  Expr count = 1;
  for (const Expr extent : shape) count = count * extent;
  return count;
}

Index axes_over(const Shape& shape, int first) {
  Index axes;
  for (const Expr extent : shape) axes.push_back(axis(first++, extent));
  return axes;
}

Expr flatten(const Index& index, const Shape& shape) {
  Expr offset = 0;
  for (size_t dimension = 0; dimension < shape.size(); ++dimension)
    offset = offset * shape[dimension] + index[dimension];
  return offset;
}

Index unflatten(Expr offset, const Shape& shape) {
  Index index(shape.size(), 0);
  size_t outermost = 0;
  while (outermost < shape.size() && shape[outermost] == 1) ++outermost;
  for (size_t dimension = shape.size(); dimension-- > outermost;) {
    index[dimension] = dimension == outermost ? offset : offset % shape[dimension];
    if (dimension > outermost) offset = offset / shape[dimension];
  }
  return index;
}

Index reshaped_index(const Index& index, const Shape& to, const Shape& from) {
  // Dimensions that both shapes end with are kept out of the arithmetic.
  Index kept;
  Shape to_head = to;
  Shape from_head = from;
  while (!to_head.empty() && !from_head.empty() && to_head.back() == from_head.back()) {
    kept.insert(kept.begin(), index[to_head.size() - 1]);
    to_head.pop_back();
    from_head.pop_back();
  }
  return concatenated(unflatten(flatten(index, to_head), from_head), kept);
}

}  // namespace fusewright
