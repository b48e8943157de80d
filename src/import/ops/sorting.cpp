// A merge sort made of maps and reductions, so that it needs no schedule of its own on any back end. Short
// runs are ordered by counting, and each element of a merged run finds its source by binary search.

#include "import/ops/sorting.h"

namespace fusewright {
namespace {

constexpr int64_t kLongestCountedRow = 256;
constexpr int64_t kCountedRun = 64;

class Sorter {
 public:
  Sorter(Builder& builder, ValueId source, int dimension, bool descending)
      : builder_(builder),
        source_(source),
        shape_(builder.shape(source)),
        dimension_(dimension),
        descending_(descending),
        length_(promote(shape_[dimension], DType::kI32)) {}

  // For each place in the sorted row, the position in the source.
  ValueId order() {
    const int64_t longest = shape_[dimension_]->range.high;
    if (longest > INT32_MAX / 4) throw Unsupported("its rows are too long");
    int64_t run = longest <= kLongestCountedRow ? longest : kCountedRun;
    ValueId so_far = counted_runs(run);
    for (; run < longest; run *= 2) so_far = merged_runs(so_far, run);
    return so_far;
  }

  Expr at(ValueId value, Index index, Expr place) const {
    index[dimension_] = cast(place, DType::kIndex);
    return builder_.at(value, index);
  }

 private:
  // Of two positions in the row of `index`.
  Expr comes_before(const Index& index, Expr first, Expr second) const {
    const Expr low = at(source_, index, descending_ ? second : first);
    const Expr high = at(source_, index, descending_ ? first : second);
    const Expr is_tied = equal(low, high) | (is_nan(low) & is_nan(high));
    return less(low, high) | (equal(low, low) & is_nan(high)) | (is_tied & less(first, second));
  }

  ValueId counted_runs(int64_t run) {
    const auto sum_over_run = [&](const std::function<Expr(const Index&, Expr other)>& term) {
      return builder_.reduce(
          shape_, {run}, simple_monoid(Op::kAdd, DType::kI32), [&](const Index& index, const Index& step) {
            const Expr other = index[dimension_] / run * run + step[0];
            return std::vector{
                select(less(other, shape_[dimension_]), promote(term(index, other), DType::kI32), 0)};
          })[0];
    };
    const ValueId ranks = sum_over_run(
        [&](const Index& index, Expr other) { return comes_before(index, other, index[dimension_]); });
    return sum_over_run([&](const Index& index, Expr other) {
      const Expr is_here = equal(at(ranks, index, other), promote(index[dimension_] % run, DType::kI32));
      return select(is_here, promote(other, DType::kI32), 0);
    });
  }

  ValueId merged_runs(ValueId runs, int64_t run) {
    return builder_.map(shape_, DType::kI32, [&](const Index& index) {
      const Expr start = promote(index[dimension_] / (2 * run) * (2 * run), DType::kI32);
      const Expr place = promote(index[dimension_] % (2 * run), DType::kI32);
      const Expr left_length = minimum(length_ - start, run);
      const Expr right_length = clamp(length_ - start - run, 0, run);
      const auto left = [&](Expr each) { return at(runs, index, start + each); };
      const auto right = [&](Expr each) { return at(runs, index, start + run + each); };
      // How many of the elements before this place come from the left run.
      Expr taken = maximum(place - right_length, 0);
      for (int64_t step = run; step > 0; step /= 2) {
        const Expr more = taken + step;
        const Expr fits = less_equal(more, minimum(place, left_length));
        taken = select(fits & comes_before(index, left(more - 1), right(place - more)), more, taken);
      }
      const Expr takes_left =
          less(taken, left_length) &
          (less_equal(right_length, place - taken) | comes_before(index, left(taken), right(place - taken)));
      return select(takes_left, left(taken), right(place - taken));
    });
  }

  Builder& builder_;
  const ValueId source_;
  const Shape shape_;
  const int dimension_;
  const bool descending_;
  const Expr length_;
};

}  // namespace

Sorted sorted(Builder& builder, ValueId source, int dimension, bool descending, Expr count) {
  Shape shape = builder.shape(source);
  if (shape.empty()) return {source, builder.map({}, DType::kI64, [](const Index&) { return 0; })};
  Sorter sorter(builder, source, dimension, descending);
  const ValueId order = sorter.order();
  shape[dimension] = count;
  const auto position = std::bind_front(&Builder::at, &builder, order);
  return {builder.map(shape, builder.dtype(source),
                      [&](const Index& index) { return sorter.at(source, index, position(index)); }),
          builder.map(shape, DType::kI64, position)};
}

}  // namespace fusewright
