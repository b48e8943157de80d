// Operators that sort, or whose results have as many rows as the data decides.

#include <algorithm>
#include <cmath>

#include "import/onnx/operator.h"
#include "import/ops/movement.h"
#include "import/ops/reductions.h"
#include "import/ops/sorting.h"

namespace fusewright::onnx {
namespace {

constexpr int64_t kMostSuppressionRounds = 4096;
constexpr int64_t kWidestUniqueRow = 16;

// The positions at which a condition holds, in order.
class Selection {
 public:
  Selection(Operator& op, Expr extent, const std::function<Expr(Expr)>& holds)
      : builder_(op.builder), extent_(extent) {
    require(extent->range.high < INT32_MAX, "it selects from too many elements");
    // One more, so that there is a last total even when there are no elements.
    const auto is_kept = [&](Expr place) { return less(place, extent) & holds(place); };
    totals_ = builder_.scan({extent + 1}, 0, simple_monoid(Op::kAdd, DType::kI32),
                            [&](const Index& index) { return std::vector{is_kept(index[0])}; })[0];
    count_ = op.context.counted(total_to(extent), extent->range.high, op.context.example_of(extent) / 2,
                                op.place() + " selects too much");
    places_ = builder_.scatter(
        {count_ + 1}, {extent}, Op::kMax, DType::kI32,
        [&](const Index& step) {
          return Index{subscript_from(maximum(total_to(step[0]) - 1, 0), count_ + 1)};
        },
        [&](const Index& step) { return select(is_kept(step[0]), step[0], -1); });
  }

  Expr count() const { return count_; }
  Expr place(Expr row) const { return subscript_from(builder_.at(places_, {row}), extent_); }
  Expr total_to(Expr place) const { return builder_.at(totals_, {place}); }

 private:
  Builder& builder_;
  Expr extent_;
  ValueId totals_;
  Expr count_;
  ValueId places_;
};

ValueId non_zero(Operator& op) {
  const Shape shape = op.shape();
  const Selection found(op, element_count(shape),
                        [&](Expr place) { return promote(op.at(0, unflatten(place, shape)), DType::kBool); });
  return op.builder.map({op.rank(), found.count()}, DType::kI64, [&](const Index& index) {
    return chosen_by(index[0], unflatten(found.place(index[1]), shape));
  });
}

// The input, flattened unless the operator has an axis, and that axis.
std::pair<ValueId, int> along_optional_axis(Operator& op) {
  if (op.attribute("axis") != nullptr) return {op.input(0), op.axis(0)};
  return {reshaped(op.builder, op.input(0), {element_count(op.shape())}), 0};
}

ValueId taken(Builder& builder, ValueId source, int axis, Expr count,
              const std::function<Expr(Expr)>& place) {
  return reindexed(builder, source, replaced(builder.shape(source), axis, count),
                   [&](const Index& index) { return replaced(index, axis, place(index[axis])); });
}

ValueId compress(Operator& op) {
  const auto [source, axis] = along_optional_axis(op);
  require(op.rank(1) == 1 && op.dtype(1) == DType::kBool, "its condition is not a list of booleans");
  const Selection found(op, minimum(op.builder.shape(source)[axis], op.shape(1)[0]),
                        [&](Expr place) { return op.at(1, {place}); });
  return taken(op.builder, source, axis, found.count(), std::bind_front(&Selection::place, &found));
}

Results top_k(Operator& op) {
  const int axis = op.axis(-1);
  const Expr count = op.opset < 10 ? op.integer("k") : op.sizes(1).at(0);
  op.attribute("sorted");  // The results always are.
  op.context.check(
      {}, [&](const Index&) { return less_equal(count, op.shape()[axis]); },
      op.place() + " has fewer elements than its k");
  const Sorted best = sorted(op.builder, op.input(0), axis, op.flag("largest", true), count);
  return {best.values, best.positions};
}

Results unique(Operator& op) {
  Builder& builder = op.builder;
  const auto [source, axis] = along_optional_axis(op);
  require(op.flag("sorted", true), "its results must be sorted");
  const Expr extent = builder.shape(source)[axis];
  const Shape row_shape = replaced(builder.shape(source), axis, 1);
  const int64_t width = known_size(element_count(row_shape));
  require(width <= kWidestUniqueRow, "its rows have over 16 elements");
  ValueId order = builder.map({extent}, DType::kI64, [](const Index& index) { return index[0]; });
  const auto origin = [&](Expr place) { return subscript_from(builder.at(order, {place}), extent); };
  const auto element = [&, source = source, axis = axis](Expr place, int64_t column) {
    return builder.at(source, replaced(unflatten(column, row_shape), axis, origin(place)));
  };
  // Stable sorts by each column, the last first.
  for (int64_t column = width; column-- > 0;) {
    const ValueId keys =
        builder.map({extent}, op.dtype(), [&](const Index& index) { return element(index[0], column); });
    const ValueId moves = sorted(builder, keys, 0, false, extent).positions;
    order = taken(builder, order, 0, extent,
                  [&](Expr place) { return subscript_from(builder.at(moves, {place}), extent); });
  }
  const Selection firsts(op, extent, [&](Expr place) {
    Expr differs = equal(place, 0);
    for (int64_t column = 0; column < width; ++column)
      differs = differs | logical_not(equal(element(place, column), element(place - 1, column)));
    return differs;
  });
  const Shape shape = {firsts.count()};
  const auto first_origin = [&](Expr row) { return origin(firsts.place(row)); };
  return {taken(builder, source, axis, shape[0], first_origin),
          builder.map(shape, DType::kI64, [&](const Index& index) { return first_origin(index[0]); }),
          builder.scatter(
              {extent}, {extent}, Op::kMax, DType::kI64,
              [&](const Index& step) { return Index{origin(step[0])}; },
              [&](const Index& step) { return firsts.total_to(step[0]) - 1; }),
          builder.map(shape, DType::kI64, [&](const Index& index) {
            return select(less(index[0] + 1, shape[0]), firsts.place(index[0] + 1), extent) -
                   firsts.place(index[0]);
          })};
}

// Of two boxes in one image.
Expr overlap_ratio(Operator& op, bool by_centres, Expr image, Expr first, Expr second) {
  Expr shared = real(1, op.dtype());
  std::array areas = {shared, shared};
  for (const int side : {0, 1}) {
    std::array<Expr, 2> low;
    std::array<Expr, 2> high;
    for (const int each : {0, 1}) {
      const Expr a = op.at(0, {image, each == 0 ? first : second, side});
      const Expr b = op.at(0, {image, each == 0 ? first : second, side + 2});
      low[each] = by_centres ? a - b / 2 : minimum(a, b);
      high[each] = by_centres ? a + b / 2 : maximum(a, b);
      areas[each] = areas[each] * (high[each] - low[each]);
    }
    shared = shared * maximum(minimum(high[0], high[1]) - maximum(low[0], low[1]), 0);
  }
  return shared / (areas[0] + areas[1] - shared);
}

// Each round picks the best box that is left, in every image and class at once. A box's state is 0 while it
// is left, -1 once it is out, and otherwise the number of rounds since it was picked: so all rounds are one
// kernel.
ValueId non_max_suppression(Operator& op) {
  Builder& builder = op.builder;
  const Shape shape = op.shape(1);
  op.require_shape(0, {shape.at(0), shape.at(2), 4});
  require(shape.size() == 3, "its scores are not [images, classes, boxes]");
  const bool by_centres = op.flag("center_point_box");
  const int64_t rounds = std::clamp<int64_t>(op.has(2) ? op.constants(2).at(0) : 0, 0, shape[2]->range.high);
  require(rounds <= kMostSuppressionRounds,
          "it may keep over 4096 boxes of a class; take the best few with top-k first");
  const Expr most_overlap = op.has(3) ? op.scalar(3) : real(0, op.dtype());
  const Monoid best = arg_monoid(Op::kMax, op.dtype(1), DType::kI32);
  // States are stored last box first. Otherwise all rounds would fuse into one kernel of quadratic length.
  const auto mirrored = [&](const Index& index) { return replaced(index, 2, shape[2] - 1 - index[2]); };
  ValueId states = builder.map(shape, DType::kI32, [&](const Index& index) {
    return op.has(4) ? select(less(op.scalar(4), op.at(1, mirrored(index))), 0, -1) : Expr(0);
  });
  const auto state = [&](const Index& box) { return builder.at(states, mirrored(box)); };
  for (int64_t round = 0; round < rounds; ++round) {
    const ValueId picks =
        builder.reduce({shape[0], shape[1], 1}, {shape[2]}, best, [&](const Index& index, const Index& step) {
          const Index box = replaced(index, 2, step[0]);
          const Expr is_left = equal(state(box), 0);
          return std::vector{select(is_left, op.at(1, box), best.identity[0]),
                             select(is_left, cast(step[0], DType::kI32), best.identity[1])};
        })[1];
    states = builder.map(shape, DType::kI32, [&](const Index& index) {
      const Index box = mirrored(index);
      const Expr pick = builder.at(picks, box);
      const Expr overlap = overlap_ratio(op, by_centres, box[0], box[2], subscript_from(pick, shape[2]));
      const Expr if_left =
          select(equal(pick, cast(box[2], DType::kI32)), 1, select(less(most_overlap, overlap), -1, 0));
      return select(equal(state(box), 0), cast(if_left, DType::kI32),
                    select(less(state(box), 0), -1, state(box) + 1));
    });
  }
  const Shape slots = {shape[0], shape[1], std::max<int64_t>(rounds, 1)};
  const ValueId boxes = builder.scatter(
      slots, shape, Op::kMax, DType::kI32,
      [&](const Index& step) { return replaced(step, 2, subscript_from(rounds - state(step), slots[2])); },
      [&](const Index& step) { return select(less(0, state(step)), step[2], -1); });
  const Selection kept(op, element_count(slots),
                       [&](Expr place) { return less_equal(0, builder.at(boxes, unflatten(place, slots))); });
  return builder.map({kept.count(), 3}, DType::kI64, [&](const Index& index) {
    const Index slot = unflatten(kept.place(index[0]), slots);
    return chosen_by(index[1], replaced(slot, 2, subscript_from(builder.at(boxes, slot), shape[2])));
  });
}

}  // namespace

void add_selection(Lowerings& table) {
  define(table, "NonZero", non_zero);
  define(table, "Compress", compress);
  table["TopK"] = top_k;
  table["Unique"] = unique;
  define(table, "NonMaxSuppression", non_max_suppression);
}

}  // namespace fusewright::onnx
