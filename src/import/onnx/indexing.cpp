// Operators whose subscripts come from a tensor, and running totals.

#include "import/onnx/operator.h"
#include "import/ops/movement.h"
#include "import/ops/reductions.h"
#include "import/ops/scatters.h"

namespace fusewright::onnx {
namespace {

ValueId gather(Operator& op) {
  const int axis = op.axis(0);
  const Shape from = op.shape();
  op.check_subscripts(1, [&](const Index&) { return from[axis]; });
  const Shape shape =
      concatenated(concatenated(part_of(from, 0, axis), op.shape(1)), part_of(from, axis + 1));
  // A literal is looked up now, so that the result is a plain view.
  const Expr only = element_count(op.shape(1)) == 1 && op.builder.is_fixed(op.input(1))
                        ? op.context.known_elements(op.input(1))[0]
                        : Expr();
  return reindexed(op.builder, op.input(0), shape, [&](const Index& index) {
    const size_t end = axis + op.rank(1);
    const Expr subscript = subscript_from(only ? only : op.at(1, part_of(index, axis, end)), from[axis]);
    return concatenated(concatenated(part_of(index, 0, axis), {subscript}), part_of(index, end));
  });
}

ValueId gather_elements(Operator& op) {
  const int axis = op.axis(0);
  const Expr extent = op.shape()[axis];
  require(op.rank(1) == op.rank(), "its operands differ in rank");
  op.check_subscripts(1, [&](const Index&) { return extent; });
  return reindexed(op.builder, op.input(0), op.shape(1), [&](const Index& index) {
    return replaced(index, axis, subscript_from(op.at(1, index), extent));
  });
}

// The subscripts that the second input lists along its last dimension.
Index listed_subscripts(const Operator& op, const Index& outer, const Shape& extents) {
  Index subscripts;
  for (int each = 0; each < std::ssize(extents); ++each)
    subscripts.push_back(subscript_from(op.at(1, concatenated(outer, {each})), extents[each]));
  return subscripts;
}

ValueId gather_nd(Operator& op) {
  const size_t batch = op.integer("batch_dims", 0);
  const Shape outer = part_of(op.shape(1), 0, op.rank(1) - 1);
  const int64_t depth = known_size(op.shape(1).at(outer.size()));
  require(batch <= outer.size(), "it has too many batch dimensions");
  const Shape shape = concatenated(outer, part_of(op.shape(), batch + depth));
  const Shape extents = part_of(op.shape(), batch, batch + depth);
  op.check_subscripts(1, [&](const Index& index) { return chosen_by(index.back(), extents); });
  return reindexed(op.builder, op.input(0), shape, [&](const Index& index) {
    const Index listed = listed_subscripts(op, part_of(index, 0, outer.size()), extents);
    return concatenated(concatenated(part_of(index, 0, batch), listed), part_of(index, outer.size()));
  });
}

ValueId scattered_into_first(Operator& op, const Updates& updates) {
  using enum Combining;
  static const std::map<std::string, Combining> kinds = {
      {"none", kReplace}, {"add", kAdd}, {"mean", kMean}, {"min", kMin}, {"max", kMax}};
  return scattered(op.builder, op.input(0), updates,
                   kinds.at(op.choice("reduction", "none add mean min max")));
}

ValueId scatter_elements(Operator& op) {
  const int axis = op.axis(0);
  const Shape shape = op.shape();
  require(op.rank(1) == op.rank(), "its operands differ in rank");
  op.require_shape(2, op.shape(1));
  op.check_subscripts(1, [&](const Index&) { return shape[axis]; });
  const auto target = [&](Index step) {
    const Expr chosen = subscript_from(op.at(1, step), shape[axis]);
    for (size_t each = 0; each < step.size(); ++each) step[each] = minimum(step[each], shape[each] - 1);
    return replaced(step, axis, chosen);
  };
  return scattered_into_first(op, {op.shape(1), target, std::bind_front(&Operator::at, &op, 2)});
}

ValueId scatter_nd(Operator& op) {
  const Shape outer = part_of(op.shape(1), 0, op.rank(1) - 1);
  const int64_t depth = known_size(op.shape(1).at(outer.size()));
  op.require_shape(2, concatenated(outer, part_of(op.shape(), depth)));
  const Shape extents = part_of(op.shape(), 0, depth);
  op.check_subscripts(1, [&](const Index& index) { return chosen_by(index.back(), extents); });
  const auto target = [&](const Index& step) {
    return concatenated(listed_subscripts(op, part_of(step, 0, outer.size()), extents),
                        part_of(step, outer.size()));
  };
  return scattered_into_first(
      op, {concatenated(outer, part_of(op.shape(), depth)), target, std::bind_front(&Operator::at, &op, 2)});
}

ValueId running(Operator& op, const Monoid& monoid, int64_t dimension) {
  require(op.rank() > 0, "its operand has no dimensions");
  const int axis = normalised_dimension(dimension, op.rank());
  const Expr extent = op.shape()[axis];
  const bool is_reversed = op.flag("reverse");
  const int64_t lag = op.flag("exclusive") ? 1 : 0;
  const auto in_order = [&](ValueId value) {
    return is_reversed ? sliced(op.builder, value, {axis, extent - 1, extent, -1}) : value;
  };
  const ValueId totals = scanned(op.builder, in_order(op.input(0)), axis, monoid);
  return in_order(op.map([&](const Index& index) {
    return select(less(index[axis], lag), monoid.identity[0],
                  op.builder.at(totals, replaced(index, axis, index[axis] - lag)));
  }));
}

ValueId one_hot(Operator& op) {
  const int axis = normalised_dimension(op.integer("axis", -1), op.rank() + 1);
  const Expr depth = size_from_integer(cast(op.context.known_elements(op.input(1)).at(0), DType::kI64));
  op.require_shape(2, {2});
  Shape shape = op.shape();
  shape.insert(shape.begin() + axis, depth);
  return op.builder.map(shape, op.dtype(2), [&](Index index) {
    const Expr place = cast(index[axis], DType::kI64);
    index.erase(index.begin() + axis);
    const Expr hot = cast(op.at(0, index), DType::kI64);
    return select(equal(hot, place) | equal(hot + cast(depth, DType::kI64), place), op.at(2, {1}),
                  op.at(2, {0}));
  });
}

ValueId reverse_sequence(Operator& op) {
  const int batch = normalised_dimension(op.integer("batch_axis", 1), op.rank());
  const int time = normalised_dimension(op.integer("time_axis", 0), op.rank());
  op.require_shape(1, {op.shape().at(batch)});
  const Expr choices = op.shape().at(time) + 1;
  op.check_subscripts(1, [&](const Index&) { return choices; });
  return reindexed(op.builder, op.input(0), op.shape(), [&](const Index& index) {
    const Expr length = subscript_from(op.at(1, {index[batch]}), choices);
    return replaced(index, time, select(less(index[time], length), length - 1 - index[time], index[time]));
  });
}

ValueId tensor_scatter(Operator& op) {
  const int axis = op.axis(-2);
  const bool is_circular = op.choice("mode", "linear circular") == "circular";
  const Expr length = op.shape(1).at(axis);
  op.require_shape(1, replaced(op.shape(), axis, length));
  const Expr extent = cast(op.shape()[axis], DType::kI64);
  if (op.has(2) && !is_circular)
    op.check_subscripts(2, [&](const Index&) { return op.shape()[axis] - length + 1; });
  return op.map([&](const Index& index) {
    Expr place = cast(index[axis], DType::kI64);
    if (op.has(2)) place = place - cast(op.at(2, {index[0]}), DType::kI64);
    if (is_circular) place = place % extent;
    return select(in_range(place, cast(length, DType::kI64)),
                  op.at(1, replaced(index, axis, subscript_from(place, length))), op.at(0, index));
  });
}

}  // namespace

Expr chosen_by(Expr position, const std::vector<Expr>& choices) {
  Expr chosen = choices.at(0);
  for (int each = 1; each < std::ssize(choices); ++each)
    chosen = select(equal(position, each), choices[each], chosen);
  return chosen;
}

void add_indexing(Lowerings& table) {
  define(table, "Gather", gather);
  define(table, "GatherElements", gather_elements);
  define(table, "GatherND", gather_nd);
  define(table, "ScatterElements Scatter", scatter_elements);
  define(table, "ScatterND", scatter_nd);
  for (const Op kind : {Op::kAdd, Op::kMul}) {
    define(table, kind == Op::kAdd ? "CumSum" : "CumProd",
           [=](Operator& op) { return running(op, simple_monoid(kind, op.dtype()), op.constants(1).at(0)); });
  }
  define(table, "LogCumSumExp",
         [](Operator& op) { return running(op, log_sum_exp_monoid(op.dtype()), op.integer("axis", 0)); });
  define(table, "OneHot", one_hot);
  define(table, "ReverseSequence", reverse_sequence);
  define(table, "TensorScatter", tensor_scatter);
}

}  // namespace fusewright::onnx
