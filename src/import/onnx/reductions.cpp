// Reductions, normalisations and losses.

#include "import/ops/reductions.h"

#include <algorithm>
#include <cmath>

#include "import/onnx/operator.h"
#include "import/ops/movement.h"
#include "import/ops/scalars.h"

namespace fusewright::onnx {
namespace {

using Change = std::function<Expr(Expr)>;

// For a list that may be empty, which means no dimensions here and all of them to ReducedDimensions.
ReducedDimensions exactly(const Shape& shape, const Integers& dimensions) {
  if (!dimensions.empty()) return {shape, dimensions};
  return {concatenated(shape, {1}), {-1}};
}

Shape result_shape(Operator& op, const ReducedDimensions& over, const Integers& axes) {
  Shape shape;
  const bool keeps = op.flag("keepdims", true);
  for (int each = 0; each < op.rank(); ++each) {
    const auto is_this = [&](int64_t axis) { return normalised_dimension(axis, op.rank()) == each; };
    if (keeps || std::ranges::none_of(axes, is_this)) shape.push_back(over.kept()[each]);
  }
  return shape;
}

class Reducer {
 public:
  Reducer(Operator& op, const Integers& axes)
      : op_(op),
        axes_(axes),
        over_(exactly(op.shape(), axes)),
        source_(reshaped(op.builder, op.input(0), over_.shape())) {}

  static Reducer of(Operator& op) {
    const Integers axes = op.attribute_or_input("axes", 1).value_or(Integers());
    const bool means_none = op.flag("noop_with_empty_axes");
    return {op, axes.empty() && !means_none ? dimensions_between(0, op.rank()) : axes};
  }

  Expr count() const { return over_.count(); }

  ValueId fold(Op kind, const Change& before = std::identity(), ValueId shift = Operator::kAbsent) const {
    if (op_.dtype() == DType::kBool) kind = kind == Op::kMin ? Op::kAnd : Op::kOr;
    return reduced(op_.builder, over_, kind, op_.dtype(), [&](const Index& index) {
      const Expr element = op_.builder.at(source_, index);
      return before(shift == Operator::kAbsent ? element
                                               : element - finite_or_zero(op_.builder.at(shift, index)));
    });
  }

  ValueId log_sum_exp() const {
    const ValueId largest = fold(Op::kMax);
    const ValueId total = fold(Op::kAdd, [](Expr x) { return math("exp", x); }, largest);
    return finish(op_.builder.map(over_.kept(), op_.builder.dtype(total), [&](const Index& index) {
      return math("log", op_.builder.at(total, index)) + finite_or_zero(op_.builder.at(largest, index));
    }));
  }

  ValueId finish(ValueId total, const Change& after = std::identity()) const {
    const ValueId result = op_.builder.map(
        over_.kept(), op_.dtype(), [&](const Index& index) { return after(op_.builder.at(total, index)); });
    return reshaped(op_.builder, result, result_shape(op_, over_, axes_));
  }

 private:
  static Expr finite_or_zero(Expr x) { return select(less(absolute(x), real(INFINITY, x->dtype)), x, 0); }

  Operator& op_;
  Integers axes_;
  ReducedDimensions over_;
  ValueId source_;
};

Change in_floats(const char* function) {
  return [=](Expr x) { return math(function, is_float(x->dtype) ? x : promote(x, DType::kF64)); };
}

Expr squared(Expr x) { return x * x; }

ValueId arg_extreme(Operator& op, Op kind) {
  const int axis = op.axis(0);
  const bool takes_last = op.flag("select_last_index");
  const Expr extent = op.shape()[axis];
  const ReducedDimensions over(op.shape(), {axis});
  const ValueId source =
      takes_last ? sliced(op.builder, op.input(0), {axis, extent - 1, extent, -1}) : op.input(0);
  const ValueId place = arg_reduced(op.builder, over, kind, source)[1];
  const ValueId result = op.builder.map(over.kept(), DType::kI64, [&](const Index& index) {
    const Expr found = cast(op.builder.at(place, index), DType::kI64);
    return takes_last ? cast(extent - 1, DType::kI64) - found : found;
  });
  return reshaped(op.builder, result, result_shape(op, over, {axis}));
}

// Before opset 13 these work on all the dimensions from the axis on.
ValueId along_axis(Operator& op, const std::function<ValueId(ValueId source, int axis)>& apply) {
  const int axis = op.axis(op.opset < 13 ? 1 : -1);
  const Shape shape =
      op.opset < 13 ? concatenated(part_of(op.shape(), 0, axis), {element_count(part_of(op.shape(), axis))})
                    : op.shape();
  return reshaped(op.builder, apply(reshaped(op.builder, op.input(0), shape), axis), op.shape());
}

// Leaving the largest term out of the sum keeps the digits of a logarithm that is near zero, as ONNX's tests
// ask.
ValueId log_softmax(Builder& builder, ValueId source, int axis) {
  const ReducedDimensions over(builder.shape(source), {axis});
  const Results best = arg_reduced(builder, over, Op::kMax, source);
  const auto shifted = [&](const Index& index) {
    return builder.at(source, index) - builder.at(best[0], index);
  };
  const ValueId rest = reduced(builder, over, Op::kAdd, builder.dtype(source), [&](const Index& index) {
    const Expr is_best = equal(builder.at(best[1], index), cast(index.at(axis), builder.dtype(best[1])));
    return select(is_best, shifted(index), math("exp", shifted(index)));
  });
  const ValueId logarithm = builder.map(over.kept(), builder.dtype(rest), [&](const Index& index) {
    return math("log1p", builder.at(rest, index));
  });
  return builder.map(over.shape(), builder.dtype(source),
                     [&](const Index& index) { return shifted(index) - builder.at(logarithm, index); });
}

ValueId hardmax(Operator& op) {
  return along_axis(op, [&](ValueId source, int axis) {
    const Shape shape = op.builder.shape(source);
    const ValueId place = arg_reduced(op.builder, {shape, {axis}}, Op::kMax, source)[1];
    return op.builder.map(shape, op.dtype(), [&](const Index& index) {
      return equal(op.builder.at(place, index), cast(index[axis], op.builder.dtype(place)));
    });
  });
}

struct Standardised {
  Moments moments;
  ValueId inverse_deviation;
  ValueId value;
};

Standardised standardised(Operator& op, ValueId source, const Integers& axes) {
  Builder& builder = op.builder;
  require(!axes.empty(), "its operand has too few dimensions");
  const ReducedDimensions over(builder.shape(source), axes);
  const Moments found = moments(builder, over, source);
  const DType dtype = builder.dtype(found.mean);
  const Expr epsilon = real(op.number("epsilon", 1e-5), dtype);
  op.attribute("stash_type");  // Statistics are never kept in less than float32.
  const ValueId inverse = builder.map(over.kept(), dtype, [&](const Index& index) {
    return math("rsqrt",
                builder.at(found.squared_deviations, index) / promote(over.count(), dtype) + epsilon);
  });
  return {found, inverse, builder.map(over.shape(), dtype, [&](const Index& index) {
            return (builder.at(source, index) - builder.at(found.mean, index)) * builder.at(inverse, index);
          })};
}

// Applies inputs 1 and 2.
ValueId scaled_and_shifted(Operator& op, ValueId normal, const std::function<Index(const Index&)>& place) {
  return op.map([&](const Index& index) {
    const Expr scaled = op.builder.at(normal, index) * promote(op.at(1, place(index)), op.dtype());
    return op.has(2) ? scaled + promote(op.at(2, place(index)), op.dtype()) : scaled;
  });
}

ValueId scaled_by_channel(Operator& op, ValueId normal) {
  for (size_t each = 1; each < op.input_count(); ++each) op.require_shape(each, {op.shape().at(1)});
  return scaled_and_shifted(op, normal, [](const Index& index) { return Index{index[1]}; });
}

Results layer_normalization(Operator& op) {
  const Standardised found = standardised(op, op.input(0), dimensions_between(op.axis(-1), op.rank()));
  op.require_broadcasts(1, op.shape());
  op.require_broadcasts(2, op.shape());
  const DType stash = required_dtype(op.integer("stash_type", 1));
  return {scaled_and_shifted(op, found.value, std::identity()),
          converted(op.builder, found.moments.mean, stash),
          converted(op.builder, found.inverse_deviation, stash)};
}

ValueId rms_normalization(Operator& op) {
  const ReducedDimensions over(op.shape(), dimensions_between(op.axis(-1), op.rank()));
  const Expr epsilon = real(op.number("epsilon", 1e-5), op.dtype());
  op.attribute("stash_type");
  op.require_broadcasts(1, op.shape());
  const ValueId total = reduced(op.builder, over, Op::kAdd, op.dtype(),
                                [&](const Index& index) { return squared(op.at(0, index)); });
  const ValueId inverse = op.builder.map(over.kept(), epsilon->dtype, [&](const Index& index) {
    return math("rsqrt", op.builder.at(total, index) / promote(over.count(), op.dtype()) + epsilon);
  });
  return op.builder.map(op.shape(), op.dtype(1), [&](const Index& index) {
    return promote(op.at(0, index) * op.builder.at(inverse, index), op.dtype(1)) * op.at(1, index);
  });
}

ValueId group_normalization(Operator& op) {
  const int64_t groups = op.integer("num_groups");
  require(groups > 0, "it has no groups");
  const Expr per_group = op.shape().at(1) / groups;
  op.require_equal(per_group * groups, op.shape()[1]);
  const Shape grouped = {op.shape()[0], groups, per_group * element_count(part_of(op.shape(), 2))};
  const ValueId normal = reshaped(
      op.builder, standardised(op, reshaped(op.builder, op.input(0), grouped), {2}).value, op.shape());
  if (op.opset >= 21 || op.shape(1) != Shape{groups}) return scaled_by_channel(op, normal);
  return scaled_and_shifted(op, normal, [&](const Index& index) { return Index{index[1] / per_group}; });
}

Results batch_normalization(Operator& op) {
  Builder& builder = op.builder;
  const DType dtype = compute_type(op.dtype());
  const Expr momentum = real(op.number("momentum", 0.9), dtype);
  const Shape channels = {op.shape().at(1)};
  const auto given = [&](size_t input, const Index& index) { return promote(op.at(input, index), dtype); };
  for (size_t each = 1; each < 5; ++each) op.require_shape(each, channels);
  if (!op.flag("training_mode")) {
    const Expr epsilon = real(op.number("epsilon", 1e-5), dtype);
    const ValueId scale = builder.map(channels, dtype, [&](const Index& index) {
      return math("rsqrt", given(4, index) + epsilon) * given(1, index);
    });
    return {op.map([&](const Index& index) {
      return (op.at(0, index) - given(3, {index[1]})) * builder.at(scale, {index[1]}) + given(2, {index[1]});
    })};
  }
  const Standardised found =
      standardised(op, op.input(0), concatenated({0}, dimensions_between(2, op.rank())));
  const auto blended = [&](size_t input, ValueId sum, Expr divisor) {
    const ValueId flat = reshaped(builder, sum, channels);
    return builder.map(channels, op.dtype(input), [&](const Index& index) {
      return given(input, index) * momentum +
             builder.at(flat, index) / promote(divisor, dtype) * (1 - momentum);
    });
  };
  return {scaled_by_channel(op, found.value), blended(3, found.moments.mean, 1),
          blended(4, found.moments.squared_deviations, element_count(replaced(op.shape(), 1, 1)))};
}

ValueId mean_variance_normalization(Operator& op) {
  const ReducedDimensions over(op.shape(), op.integers("axes", {0, 2, 3}));
  const Moments found = moments(op.builder, over, op.input(0));
  const Expr epsilon = real(op.number("epsilon", 1e-9), op.dtype());
  return op.map([&](const Index& index) {
    const Expr variance = op.builder.at(found.squared_deviations, index) / promote(over.count(), op.dtype());
    return (op.at(0, index) - op.builder.at(found.mean, index)) / (math("sqrt", variance) + epsilon);
  });
}

ValueId p_norm(Operator& op, const Integers& axes) {
  const ReducedDimensions over(op.shape(), axes);
  const auto p = static_cast<double>(op.integer("p", 2));
  require(!axes.empty(), "its operand has too few dimensions");
  const ValueId total = reduced(op.builder, over, Op::kAdd, op.dtype(), [&](const Index& index) {
    return power(absolute(op.at(0, index)), real(p, op.dtype()));
  });
  return op.builder.map(over.kept(), compute_type(op.dtype()), [&](const Index& index) {
    return power(op.builder.at(total, index), real(1 / p, op.dtype()));
  });
}

ValueId local_response_normalization(Operator& op) {
  const int64_t size = op.integer("size");
  require(size > 0 && op.rank() >= 2, "it needs channels and a positive size");
  const auto number = [&](const char* name, double otherwise) {
    return real(op.number(name, otherwise), op.dtype());
  };
  const Expr alpha = number("alpha", 1e-4) / size;
  const Expr beta = number("beta", 0.75);
  const Expr bias = number("bias", 1);
  const ValueId total = op.builder.reduce(
      op.shape(), {size}, simple_monoid(Op::kAdd, op.dtype()), [&](const Index& index, const Index& step) {
        const Expr channel = index[1] + step[0] - (size - 1) / 2;
        return std::vector{
            select(in_range(channel, op.shape()[1]), squared(op.at(0, replaced(index, 1, channel))), 0)};
      })[0];
  return op.map([&](const Index& index) {
    return op.at(0, index) / power(bias + alpha * op.builder.at(total, index), beta);
  });
}

ValueId likelihood_loss(Operator& op, ValueId logarithms) {
  Builder& builder = op.builder;
  const std::string reduction = op.choice("reduction", "mean sum none");
  const Expr classes = op.shape().at(1);
  const Shape shape = concatenated({op.shape()[0]}, part_of(op.shape(), 2));
  op.require_shape(1, shape);
  if (op.has(2)) op.require_shape(2, {classes});
  const Expr ignored =
      op.attribute("ignore_index") != nullptr ? integer(op.integer("ignore_index"), DType::kI64) : Expr();
  const auto label = [&](const Index& index) { return cast(op.at(1, index), DType::kI64); };
  const auto is_ignored = [&](const Index& index) {
    return ignored ? equal(label(index), ignored) : boolean(false);
  };
  op.context.check(
      shape,
      [&](const Index& index) {
        return is_ignored(index) | in_range(label(index), cast(classes, DType::kI64));
      },
      op.place() + " got a label that is out of range");
  const ElementFunction weight = [&](const Index& index) {
    const Expr given = op.has(2) ? op.at(2, {subscript_from(label(index), classes)}) : real(1, op.dtype());
    return select(is_ignored(index), 0, given);
  };
  const ElementFunction loss = [&](const Index& index) {
    const Index place = concatenated({index[0], subscript_from(label(index), classes)}, part_of(index, 1));
    return select(is_ignored(index), 0, -builder.at(logarithms, place) * weight(index));
  };
  if (reduction == "none") return builder.map(shape, op.dtype(), loss);
  const auto total = [&](const ElementFunction& element) {
    return builder.at(reduced(builder, {shape, {}}, Op::kAdd, op.dtype(), element), Index(shape.size(), 0));
  };
  return literal(builder, {}, op.dtype(), {reduction == "sum" ? total(loss) : total(loss) / total(weight)});
}

void add_plain_reductions(Lowerings& table) {
  const auto add = [&](const char* type, Op kind, const Change& before = std::identity(),
                       const Change& after = std::identity()) {
    define(table, type, [=](Operator& op) {
      const Reducer reducer = Reducer::of(op);
      return reducer.finish(reducer.fold(kind, before), after);
    });
  };
  add("ReduceSum", Op::kAdd);
  add("ReduceProd", Op::kMul);
  add("ReduceMin", Op::kMin);
  add("ReduceMax", Op::kMax);
  add("ReduceL1", Op::kAdd, absolute);
  add("ReduceL2", Op::kAdd, squared, in_floats("sqrt"));
  add("ReduceSumSquare", Op::kAdd, squared);
  add("ReduceLogSum", Op::kAdd, std::identity(), in_floats("log"));
  const auto mean = [](const Reducer& reducer) {
    return reducer.finish(reducer.fold(Op::kAdd), [&](Expr total) {
      return binary(Op::kDiv, total, promote(reducer.count(), total->dtype));
    });
  };
  const auto over_space = [](Operator& op) { return Reducer(op, dimensions_between(2, op.rank())); };
  define(table, "ReduceMean", [=](Operator& op) { return mean(Reducer::of(op)); });
  define(table, "ReduceLogSumExp", [](Operator& op) { return Reducer::of(op).log_sum_exp(); });
  define(table, "GlobalAveragePool", [=](Operator& op) { return mean(over_space(op)); });
  define(table, "GlobalMaxPool", [=](Operator& op) {
    const Reducer reducer = over_space(op);
    return reducer.finish(reducer.fold(Op::kMax));
  });
  define(table, "GlobalLpPool", [](Operator& op) {
    return converted(op.builder, p_norm(op, dimensions_between(2, op.rank())), op.dtype());
  });
}

}  // namespace

void add_reductions(Lowerings& table) {
  add_plain_reductions(table);
  define(table, "ArgMax", [](Operator& op) { return arg_extreme(op, Op::kMax); });
  define(table, "ArgMin", [](Operator& op) { return arg_extreme(op, Op::kMin); });
  define(table, "Softmax", [](Operator& op) {
    return along_axis(
        op, [&](ValueId source, int axis) { return softmax(op.builder, source, axis, op.dtype(), false); });
  });
  define(table, "LogSoftmax",
         [](Operator& op) { return along_axis(op, std::bind_front(log_softmax, std::ref(op.builder))); });
  define(table, "Hardmax", hardmax);
  table["LayerNormalization"] = layer_normalization;
  table["BatchNormalization"] = batch_normalization;
  define(table, "RMSNormalization", rms_normalization);
  define(table, "GroupNormalization", group_normalization);
  define(table, "InstanceNormalization", [](Operator& op) {
    return scaled_by_channel(op, standardised(op, op.input(0), dimensions_between(2, op.rank())).value);
  });
  define(table, "MeanVarianceNormalization", mean_variance_normalization);
  define(table, "LpNormalization", [](Operator& op) {
    const ValueId norm = p_norm(op, {op.axis(-1)});
    return op.map([&](const Index& index) {
      const Expr divisor = op.builder.at(norm, index);
      return select(equal(divisor, 0), 0, op.at(0, index) / divisor);
    });
  });
  define(table, "LRN", local_response_normalization);
  define(table, "NegativeLogLikelihoodLoss", [](Operator& op) { return likelihood_loss(op, op.input(0)); });
  table["SoftmaxCrossEntropyLoss"] = [](Operator& op) {
    const ValueId logarithms = log_softmax(op.builder, op.input(0), 1);
    return Results{likelihood_loss(op, logarithms), logarithms};
  };
}

}  // namespace fusewright::onnx
