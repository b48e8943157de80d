#pragma once

#include "ir/expr.h"

namespace fusewright {

Expr element_count(const Shape& shape);
// The most elements that the shape can have, whatever its symbols are.
inline int64_t max_elements(const Shape& shape) { return element_count(shape)->range.high; }

// One axis per extent, numbered from `first`.
Index axes_over(const Shape& shape, int first = 0);

// An element's offset in a dense row-major array, and its inverse.
Expr flatten(const Index& index, const Shape& shape);
Index unflatten(Expr offset, const Shape& shape);

// The subscripts in `from` of the element that has `index` once it is reshaped to `to`.
Index reshaped_index(const Index& index, const Shape& to, const Shape& from);

template <class T>
std::vector<T> concatenated(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

template <class T>
std::vector<T> replaced(std::vector<T> items, size_t place, std::type_identity_t<T> item) {
  items.at(place) = std::move(item);
  return items;
}

}  // namespace fusewright
