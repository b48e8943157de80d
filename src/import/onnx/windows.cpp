// Convolution and pooling.

#include "import/ops/windows.h"

#include <algorithm>

#include "import/onnx/operator.h"
#include "import/ops/movement.h"
#include "import/ops/scalars.h"
#include "import/ops/scatters.h"

namespace fusewright::onnx {
namespace {

struct Sliding {
  Window window;
  Integers behind;  // The padding after each dimension.
  std::string automatic;
  Shape result;  // Its spatial extents.

  int64_t reach(size_t each) const { return (window.size[each] - 1) * window.dilation[each] + 1; }

  void share_padding(size_t each, int64_t total) {
    const int64_t half = total >= 0 ? total / 2 : -((1 - total) / 2);
    window.padding[each] = automatic == "SAME_UPPER" ? half : total - half;
    behind[each] = total - window.padding[each];
  }
};

Sliding sliding_attributes(Operator& op, const Integers& size) {
  const size_t spatial = size.size();
  const auto per_dimension = [&](const char* name, size_t count, int64_t otherwise, int64_t least) {
    Integers values = op.integers(name, Integers(count, otherwise));
    require(values.size() == count &&
                std::ranges::all_of(values,
                                    [&](int64_t value) { return value >= least && value < INT16_MAX * 64; }),
            "its strides, dilations or pads do not fit its window");
    return values;
  };
  require(spatial > 0 && std::ranges::min(size) > 0 && std::ranges::max(size) <= INT32_MAX,
          "its window is empty");
  const Integers pads = per_dimension("pads", 2 * spatial, 0, 0);
  return {{size, per_dimension("strides", spatial, 1, 1), part_of(pads, 0, spatial),
           per_dimension("dilations", spatial, 1, 1)},
          part_of(pads, spatial),
          op.choice("auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER")};
}

Sliding sliding_over(Operator& op, const Shape& input, const Integers& size, bool rounds_up = false) {
  Sliding sliding = sliding_attributes(op, size);
  require(input.size() == size.size() + 2, "its window does not fit its input");
  for (size_t each = 0; each < size.size(); ++each) {
    const Expr extent = input[2 + each];
    const int64_t stride = sliding.window.stride[each];
    if (sliding.automatic.starts_with("SAME")) {
      sliding.result.push_back(ceil_div(extent, stride));
      sliding.share_padding(
          each, known_size(maximum((sliding.result.back() - 1) * stride + sliding.reach(each) - extent, 0)));
      continue;
    }
    const Expr front = extent + sliding.window.padding[each];
    const Expr span = front + sliding.behind[each] - sliding.reach(each);
    // A window that would start in the padding behind is dropped.
    const bool is_ceiling = rounds_up && sliding.automatic == "NOTSET";
    sliding.result.push_back(maximum(
        is_ceiling ? minimum(ceil_div(span, stride) + 1, maximum(ceil_div(front, stride), span / stride + 1))
                   : span / stride + 1,
        0));
  }
  return sliding;
}

Integers filter_size(Operator& op, const Shape& filter) {
  Integers size;
  std::ranges::transform(part_of(filter, 2), std::back_inserter(size), known_size);
  require(op.integers("kernel_shape", size) == size, "its 'kernel_shape' is not its weight's");
  return size;
}

ValueId with_bias(Operator& op, ValueId sums) {
  const Shape shape = op.builder.shape(sums);
  if (op.has(2)) op.require_shape(2, {shape[1]});
  return op.builder.map(shape, op.dtype(), [&](const Index& index) {
    return op.has(2) ? op.builder.at(sums, index) + op.at(2, {index[1]}) : op.builder.at(sums, index);
  });
}

ValueId conv_transpose(Operator& op) {
  const Shape filter = op.shape(1);
  Sliding sliding = sliding_attributes(op, filter_size(op, filter));
  const size_t spatial = sliding.behind.size();
  const int64_t groups = op.integer("group", 1);
  require(groups > 0 && filter[0] % groups == 0 && op.rank() == op.rank(1),
          "its weight does not fit its input");
  op.require_equal(op.shape()[1], filter[0]);
  const Integers extra = op.integers("output_padding", Integers(spatial, 0));
  const Integers given = op.integers("output_shape");
  Shape shape = {op.shape()[0], filter[1] * groups};
  for (size_t each = 0; each < spatial; ++each) {
    const Expr extent = op.shape()[2 + each];
    const Expr full = (extent - 1) * sliding.window.stride[each] + sliding.reach(each) + extra.at(each);
    if (given.empty() && !sliding.automatic.starts_with("SAME")) {
      shape.push_back(full - sliding.window.padding[each] - sliding.behind[each]);
      continue;
    }
    shape.push_back(given.empty() ? extent * sliding.window.stride[each]
                                  : given.at(given.size() - spatial + each));
    sliding.share_padding(each, known_size(maximum(full - shape.back(), 0)));
  }
  return with_bias(
      op, transposed_convolution(op.builder, op.input(0), op.input(1), shape, sliding.window, groups));
}

struct Pooling : Sliding {
  explicit Pooling(Operator& op)
      : Sliding(sliding_over(op, op.shape(), op.integers("kernel_shape"), op.flag("ceil_mode"))),
        shape(concatenated(part_of(op.shape(), 0, 2), result)) {}

  ValueId sums(Builder& builder, ValueId input) const {
    return average_pool(builder, input, shape, window, true, 1);
  }

  Shape shape;
};

Results max_pool_node(Operator& op) {
  const Pooling pooling(op);
  const bool by_columns = op.flag("storage_order");
  const Shape space = part_of(op.shape(), 2);
  const ValueId places = max_pool_positions(op.builder, op.input(0), pooling.shape, pooling.window);
  return {converted(op.builder, max_pool(op.builder, op.input(0), pooling.shape, pooling.window), op.dtype()),
          op.builder.map(pooling.shape, DType::kI64, [&](const Index& index) {
            Expr place = subscript_from(op.builder.at(places, index), element_count(space));
            const Index where = unflatten(place, space);
            if (by_columns) place = flatten({where.rbegin(), where.rend()}, {space.rbegin(), space.rend()});
            return (index[0] * op.shape()[1] + index[1]) * element_count(space) + place;
          })};
}

ValueId average_pool_node(Operator& op) {
  const Pooling pooling(op);
  const Window& window = pooling.window;
  const bool counts_padding = op.flag("count_include_pad");
  const ValueId sums = pooling.sums(op.builder, converted(op.builder, op.input(0), compute_type(op.dtype())));
  return op.builder.map(pooling.shape, op.dtype(), [&](const Index& index) {
    Expr count = 1;
    for (size_t each = 0; each < window.size.size(); ++each) {
      const Expr start = index[2 + each] * window.stride[each] - window.padding[each];
      const auto taps_before = [&](Expr edge) {
        return clamp(ceil_div(edge - start, window.dilation[each]), 0, window.size[each]);
      };
      count = count * (counts_padding ? taps_before(op.shape()[2 + each] + pooling.behind[each])
                                      : taps_before(op.shape()[2 + each]) - taps_before(0));
    }
    return op.builder.at(sums, index) / promote(count, op.dtype());
  });
}

ValueId lp_pool(Operator& op) {
  const Pooling pooling(op);
  const auto p = static_cast<double>(op.integer("p", 2));
  const ValueId sums =
      pooling.sums(op.builder, op.builder.map(op.shape(), compute_type(op.dtype()), [&](const Index& index) {
        return power(absolute(op.at(0, index)), real(p, op.dtype()));
      }));
  return op.builder.map(pooling.shape, op.dtype(), [&](const Index& index) {
    return power(op.builder.at(sums, index), real(1 / p, op.dtype()));
  });
}

ValueId max_unpool(Operator& op) {
  const Sliding sliding = sliding_attributes(op, op.integers("kernel_shape"));
  Shape shape = part_of(op.shape(), 0, 2);
  for (size_t each = 0; each < sliding.behind.size(); ++each)
    shape.push_back((op.shape().at(2 + each) - 1) * sliding.window.stride[each] + sliding.reach(each) -
                    sliding.window.padding[each] - sliding.behind[each]);
  if (op.has(2)) shape = op.sizes(2);
  const Expr count = element_count(shape);
  op.require_shape(1, op.shape());
  op.check_subscripts(1, [&](const Index&) { return count; });
  const Updates updates{op.shape(),
                        [&](const Index& step) { return Index{subscript_from(op.at(1, step), count)}; },
                        std::bind_front(&Operator::at, &op, 0)};
  const ValueId zeros = op.builder.map({count}, op.dtype(), [](const Index&) { return Expr(0); });
  return reshaped(op.builder, scattered(op.builder, zeros, updates, Combining::kReplace), shape);
}

// A transposed convolution whose weight puts each row of the columns at its own place in the block.
ValueId columns_to_image(Operator& op) {
  const Integers block = op.constants(2);
  const Shape image = concatenated({op.shape().at(0), 1}, op.sizes(1));
  const Sliding sliding = sliding_over(op, image, block);
  const Shape cells(block.begin(), block.end());
  const Expr channels = op.shape().at(1) / element_count(cells);
  op.require_shape(0, {image[0], channels * element_count(cells), element_count(sliding.result)});
  const ValueId places =
      op.builder.map(concatenated({op.shape()[1], 1}, cells), op.dtype(), [&](const Index& index) {
        return equal(index[0] % element_count(cells), flatten(part_of(index, 2), cells));
      });
  const ValueId columns =
      reshaped(op.builder, op.input(0), concatenated(part_of(op.shape(), 0, 2), sliding.result));
  const ValueId sums = transposed_convolution(op.builder, columns, places, replaced(image, 1, channels),
                                              sliding.window, known_size(channels));
  return converted(op.builder, sums, op.dtype());
}

Results causal_convolution(Operator& op) {
  Builder& builder = op.builder;
  const Shape shape = op.shape();
  const int64_t dilation = op.integer("dilation", 1);
  const int64_t size = known_size(op.shape(1).at(2));
  require(op.rank() == 3 && size > 0 && dilation > 0 && dilation <= INT32_MAX / size,
          "its window does not fit its input");
  op.require_shape(1, {shape[1], 1, size});
  const Shape state = replaced(shape, 2, (size - 1) * dilation);
  if (op.has(3)) op.require_shape(3, state);
  const ValueId past =
      op.has(3) ? op.input(3) : builder.map(state, op.dtype(), [](const Index&) { return Expr(0); });
  const ValueId history =
      joined(builder, {past, op.input(0)}, 2, replaced(shape, 2, shape[2] + state[2]), op.dtype());
  const ValueId sums = with_bias(op, convolution(builder, history, op.input(1), shape,
                                                 {{size}, {1}, {0}, {dilation}}, known_size(shape[1])));
  const bool is_gated = op.choice("activation", "none silu swish") != "none";
  return {op.map([&](const Index& index) {
            const Expr sum = builder.at(sums, index);
            return is_gated ? sum * sigmoid(sum) : sum;
          }),
          sliced(builder, history, {2, shape[2], state[2]})};
}

}  // namespace

ValueId convolved(Operator& op, ValueId input, ValueId weight) {
  const Shape from = op.builder.shape(input);
  const Shape filter = op.builder.shape(weight);
  const Sliding sliding = sliding_over(op, from, filter_size(op, filter));
  const int64_t groups = op.integer("group", 1);
  require(groups > 0 && filter[0] % groups == 0, "its groups do not divide its channels");
  op.require_equal(from[1], filter[1] * groups);
  return convolution(op.builder, input, weight, concatenated({from[0], filter[0]}, sliding.result),
                     sliding.window, groups);
}

void add_windows(Lowerings& table) {
  define(table, "Conv", [](Operator& op) { return with_bias(op, convolved(op, op.input(0), op.input(1))); });
  define(table, "ConvTranspose", conv_transpose);
  table["MaxPool"] = max_pool_node;
  define(table, "AveragePool", average_pool_node);
  define(table, "MaxUnpool", max_unpool);
  define(table, "LpPool", lp_pool);
  define(table, "Col2Im", columns_to_image);
  table["CausalConvWithState"] = causal_convolution;
}

}  // namespace fusewright::onnx
