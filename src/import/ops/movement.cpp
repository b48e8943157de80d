#include "import/ops/movement.h"

namespace fusewright {
namespace {

DType integer_of_size(int bytes) {
  return bytes == 1 ? DType::kU8 : bytes == 2 ? DType::kU16 : bytes == 4 ? DType::kU32 : DType::kI64;
}

Expr encoding_of(Expr element, DType dtype) {
  const DType bits = integer_of_size(size_of(dtype));
  return is_float(dtype) ? to_bits(element, dtype, bits) : cast(element, bits);
}

Expr from_encoding(Expr bits, DType dtype) {
  return is_float(dtype) ? from_bits(cast(bits, integer_of_size(size_of(dtype))), dtype) : cast(bits, dtype);
}

}  // namespace

ValueId reindexed(Builder& builder, ValueId source, const Shape& shape,
                  const std::function<Index(Index)>& source_index) {
  return builder.map(shape, builder.dtype(source),
                     [&](const Index& index) { return builder.at(source, source_index(index)); });
}

ValueId reshaped(Builder& builder, ValueId source, const Shape& shape) {
  if (shape == builder.shape(source)) return source;
  return reindexed(builder, source, shape,
                   [&](const Index& index) { return reshaped_index(index, shape, builder.shape(source)); });
}

ValueId permuted(Builder& builder, ValueId source, const std::vector<int64_t>& order) {
  const int rank = builder.rank(source);
  if (std::ssize(order) != rank) throw Unsupported("a permutation has the wrong length");
  Shape shape;
  for (const int64_t dimension : order)
    shape.push_back(builder.shape(source)[normalised_dimension(dimension, rank)]);
  return reindexed(builder, source, shape, [&](const Index& index) {
    Index original(rank, 0);
    for (int dimension = 0; dimension < rank; ++dimension)
      original[normalised_dimension(order[dimension], rank)] = index[dimension];
    return original;
  });
}

ValueId sliced(Builder& builder, ValueId source, const Slice& slice) {
  Shape shape = builder.shape(source);
  shape.at(slice.dimension) = slice.count;
  return reindexed(builder, source, shape, [&](Index index) {
    index[slice.dimension] = slice.start + index[slice.dimension] * slice.step;
    return index;
  });
}

ValueId with_slice_replaced(Builder& builder, ValueId base, ValueId replacement, const Slice& slice) {
  const DType dtype = builder.dtype(base);
  const auto element_at = [&](const Index& index) {
    const Expr element = builder.at(replacement, index);
    return builder.dtype(replacement) == dtype ? element : cast(element, dtype);
  };
  const ValueId made = builder.map(builder.shape(base), dtype, [&](const Index& index) {
    const Expr place = index.at(slice.dimension);
    Index inner = index;
    inner[slice.dimension] = place / slice.step - slice.start / slice.step;
    const Expr inside =
        in_range(inner[slice.dimension], slice.count) & equal(place % slice.step, slice.start % slice.step);
    return select(inside, element_at(inner), builder.at(base, index));
  });
  const Shape steps = replaced(builder.shape(base), slice.dimension, slice.count);
  if (max_elements(steps) == 0) return made;
  const Index step = axes_over(steps);
  const Index target = replaced(step, slice.dimension, slice.start + step[slice.dimension] * slice.step);
  return builder.as_patch(made, {base, steps, target, element_at(step)});
}

ValueId joined(Builder& builder, const std::vector<ValueId>& parts, int dimension, const Shape& shape,
               DType dtype) {
  return builder.map(shape, dtype, [&](const Index& index) {
    Expr element = undefined(dtype);
    Expr end = shape.at(dimension);
    for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
      if (max_elements(builder.shape(*part)) == 0) continue;
      const Expr start = end - builder.shape(*part).at(dimension);
      Index inner = index;
      inner[dimension] = index[dimension] - start;
      element = select(less(index[dimension], end), promote(builder.at(*part, inner), dtype), element);
      end = start;
    }
    return element;
  });
}

ValueId padded(Builder& builder, ValueId source, const Shape& shape, const Index& before, PadMode mode,
               Expr fill) {
  return builder.map(shape, builder.dtype(source), [&](Index index) {
    Expr inside = boolean(true);
    for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
      const Expr last = builder.shape(source)[dimension] - 1;
      Expr& place = index[dimension];
      place = place - before[dimension];
      if (mode == PadMode::kConstant) inside = inside & in_range(place, last + 1);
      if (mode == PadMode::kReplicate) place = clamp(place, 0, last);
      if (mode == PadMode::kReflect) place = minimum(maximum(place, -place), 2 * last - place);
    }
    return mode == PadMode::kConstant ? select(inside, builder.at(source, index), fill)
                                      : builder.at(source, index);
  });
}

ValueId reinterpreted(Builder& builder, ValueId source, const Shape& shape, DType dtype) {
  const DType from = builder.dtype(source);
  const int from_bytes = size_of(from);
  const int to_bytes = size_of(dtype);
  return builder.map(shape, dtype, [&](Index index) {
    if (from_bytes == to_bytes) return from_encoding(encoding_of(builder.at(source, index), from), dtype);
    const Expr place = index.at(index.size() - 1);
    if (from_bytes > to_bytes) {
      index.back() = place / (from_bytes / to_bytes);
      const Expr word = encoding_of(builder.at(source, index), from);
      const Expr shift = cast(place % (from_bytes / to_bytes) * (8 * to_bytes), word->dtype);
      return from_encoding(binary(Op::kShiftRight, word, shift), dtype);
    }
    Expr word = integer(0, integer_of_size(to_bytes));
    for (int part = 0; part < to_bytes / from_bytes; ++part) {
      index.back() = place * (to_bytes / from_bytes) + part;
      const Expr bits = cast(encoding_of(builder.at(source, index), from), word->dtype);
      word = binary(Op::kShiftLeft, bits, 8 * from_bytes * part) | word;
    }
    return from_encoding(word, dtype);
  });
}

Expr subscript_from(Expr loaded, Expr extent) {
  const Expr wide = cast(loaded, DType::kI64);
  const Expr count = cast(extent, DType::kI64);
  return cast(clamp(select(less(wide, 0), wide + count, wide), 0, count - 1), DType::kIndex);
}

}  // namespace fusewright
