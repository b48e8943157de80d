#include "import/ops/scatters.h"

#include <algorithm>

namespace fusewright {
namespace {

// For each dimension of the base, the dimension of the updates that simply runs along it, or -1.
std::vector<int> dimensions_in_step(const Shape& shape, const Updates& updates) {
  const Index axes = axes_over(updates.shape);
  const Index target = updates.target(axes);
  std::vector<int> in_step;
  for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
    const Expr subscript = target[dimension];
    const auto uses_it = [&](Expr other) { return other.depends_on(subscript); };
    const bool is_plain = subscript.is(Op::kAxis) && subscript[0] == shape[dimension] &&
                          std::ranges::count_if(target, uses_it) == 1;
    in_step.push_back(is_plain ? static_cast<int>(subscript->payload) : -1);
  }
  return in_step;
}

// Finds which update reaches each element last, and then gathers. So the result is repeatable, and when
// whole rows are replaced only their numbers are scattered.
ValueId replaced(Builder& builder, ValueId base, const Updates& updates) {
  const Shape shape = builder.shape(base);
  const std::vector<int> in_step = dimensions_in_step(shape, updates);
  Shape table = shape;
  Shape steps = updates.shape;
  for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
    if (in_step[dimension] >= 0) table[dimension] = steps[in_step[dimension]] = 1;
  }
  const DType dtype = max_elements(steps) < INT32_MAX ? DType::kI32 : DType::kI64;
  const ValueId last = builder.scatter(table, steps, Op::kMax, dtype, updates.target,
                                       [&](const Index& step) { return flatten(step, steps); });
  const auto winning_update = [&](const Index& index) {
    const Expr winner = builder.at(last, index);
    Index step =
        unflatten(cast(clamp(winner, 0, cast(element_count(steps) - 1, dtype)), DType::kIndex), steps);
    for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
      if (in_step[dimension] >= 0) step[in_step[dimension]] = index[dimension];
    }
    return promote(updates.value(step), builder.dtype(base));
  };
  const ValueId made = builder.map(shape, builder.dtype(base), [&](const Index& index) {
    return select(less(builder.at(last, index), 0), builder.at(base, index), winning_update(index));
  });
  const Index target = updates.target(axes_over(updates.shape));
  return builder.as_patch(made, {base, updates.shape, target, winning_update(target)});
}

// Floats as integers in the same order, with NaN at the end that wins.
struct Keys {
  DType dtype;
  Op op;

  DType key_type() const { return size_of(dtype) == 8 ? DType::kI64 : DType::kI32; }

  Expr flipped(Expr bits) const {
    return select(less(bits, 0), binary(Op::kXor, bits, highest_integer(key_type())), bits);
  }

  Expr encoded(Expr value) const {
    if (!is_float(dtype) || op == Op::kAdd) return value;
    const int64_t winner = op == Op::kMax ? highest_integer(key_type()) : lowest_integer(key_type());
    return select(is_nan(value), integer(winner, key_type()), flipped(to_bits(value, dtype, key_type())));
  }

  Expr decoded(Expr key) const {
    return is_float(dtype) && op != Op::kAdd ? from_bits(flipped(key), dtype) : key;
  }
};

}  // namespace

ValueId scattered(Builder& builder, ValueId base, const Updates& updates, Combining combining,
                  bool includes_base) {
  const Shape shape = builder.shape(base);
  const DType dtype = builder.dtype(base);
  if (max_elements(shape) == 0 || max_elements(updates.shape) == 0) return base;
  if (combining == Combining::kReplace) return replaced(builder, base, updates);

  const Keys keys{compute_type(dtype), combining == Combining::kMin   ? Op::kMin
                                       : combining == Combining::kMax ? Op::kMax
                                                                      : Op::kAdd};
  const ValueId combined =
      builder.scatter(shape, updates.shape, keys.op, keys.encoded(undefined(dtype))->dtype, updates.target,
                      [&](const Index& step) { return keys.encoded(promote(updates.value(step), dtype)); });
  const ValueId counts = builder.scatter(shape, updates.shape, Op::kAdd, DType::kI32, updates.target,
                                         [](const Index&) { return 1; });
  return builder.map(shape, dtype, [&](const Index& index) {
    Expr key = builder.at(combined, index);
    if (includes_base) key = binary(keys.op, key, promote(keys.encoded(builder.at(base, index)), key->dtype));
    Expr value = keys.decoded(key);
    const Expr count = builder.at(counts, index);
    if (combining == Combining::kMean) value = value / promote(count + (includes_base ? 1 : 0), value->dtype);
    return includes_base ? value : select(equal(count, 0), builder.at(base, index), promote(value, dtype));
  });
}

}  // namespace fusewright
