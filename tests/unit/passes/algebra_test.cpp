#include "passes/algebra/algebra.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "import/ops/movement.h"
#include "import/ops/reductions.h"
#include "import/ops/windows.h"
#include "ir/interpreter.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "passes/passes.h"

namespace fusewright {
namespace {

// Only arithmetic costs anything here, so that even a small graph is worth rewriting.
const Target kSlowArithmetic{.bytes_per_us = 1e12, .operations_per_us = 1};

class SmallModel {
 public:
  explicit SmallModel(unsigned seed) : random(seed) { builder.begin("value", {}); }

  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random() % (high - low + 1));
  }

  ValueId source(ValueKind kind, const Shape& shape) {
    const ValueId value = builder.add_source({"source", kind, DType::kF32, shape});
    for (int64_t each = 0; each < max_elements(shape); ++each)
      given[value].push_back({.real = static_cast<float>(std::normal_distribution()(random))});
    return value;
  }

  ValueId matmul(ValueId left, ValueId right) {
    return builder.contract({builder.shape(left)[0], builder.shape(right)[1]}, builder.shape(left)[1],
                            DType::kF32, [&](const Index& index, Expr k) {
                              return builder.at(left, {index[0], k}) * builder.at(right, {k, index[1]});
                            });
  }

  ValueId random_convolution() {
    const bool is_transposed = between(0, 1) == 1;
    const int64_t groups = between(1, 2), inputs = 2, outputs = 16;
    Shape input = {2, inputs}, shape = {2, outputs};
    Shape filter = is_transposed ? Shape{inputs, outputs / groups} : Shape{outputs, inputs / groups};
    Window window;
    for (int64_t dimension = between(1, 2); dimension > 0; --dimension) {
      const int64_t size = between(1, 3), stride = between(1, 2), dilation = between(1, 2);
      const int64_t padding = between(0, size - 1), length = between(6, is_transposed ? 9 : 18);
      const int64_t reach = dilation * (size - 1) + 1;
      window = {concatenated(window.size, {size}), concatenated(window.stride, {stride}),
                concatenated(window.padding, {padding}), concatenated(window.dilation, {dilation})};
      input.emplace_back(length);
      filter.emplace_back(size);
      shape.emplace_back(is_transposed ? (length - 1) * stride + reach - 2 * padding + between(0, stride - 1)
                                       : (length + 2 * padding - reach) / stride + 1);
    }
    const ValueId x = source(ValueKind::kInput, input);
    return (is_transposed ? transposed_convolution : convolution)(
        builder, x, source(ValueKind::kWeight, filter), shape, window, groups);
  }

  ValueId with(ValueId value, ValueId other, const std::function<Expr(Expr, Expr)>& step) {
    return builder.map(builder.shape(value), DType::kF32, [&](const Index& index) {
      return step(builder.at(value, index), builder.at(other, index));
    });
  }

  ValueId random_affine_step(ValueId value) {
    Shape shape = builder.shape(value);
    const int64_t along = between(0, std::ssize(shape));
    for (int64_t each = 0; each < std::ssize(shape); ++each) shape[each] = each == along ? shape[each] : 1;
    const ValueId other = source(between(0, 3) == 0 ? ValueKind::kInput : ValueKind::kWeight, shape);
    return with(value, other, [&, kind = between(0, 5)](Expr a, Expr b) {
      return std::array{a + b, b - a, b * a, a / (b * b + 1), -a - b, select(less(b, 0), b, a)}[kind];
    });
  }

  ValueId summed(ValueId value, const std::vector<int64_t>& dimensions) {
    return reduced(builder, {builder.shape(value), dimensions}, Op::kAdd, DType::kF32,
                   std::bind_front(&Builder::at, &builder, value));
  }

  // Checks the result after every pass, and gives the rewrites.
  std::vector<AlgebraicRewrite> compile(ValueId result, bool keeps_roundings = false) {
    graph.outputs.push_back({result, builder.shape(result)});
    const Elements expected = interpret(graph, given)[0];
    const auto check = [&](std::string_view stage, const Graph& now) {
      const auto is_near = [](Scalar a, Scalar b) {
        return a.real == b.real || (std::isnan(a.real) && std::isnan(b.real)) ||
               std::abs(a.real - b.real) / (1 + std::abs(a.real)) < 1e-5;
      };
      if (stage != "algebra") return;
      EXPECT_TRUE(std::ranges::equal(interpret(now, given)[0], expected, is_near)) << to_string(now);
    };
    std::vector<AlgebraicRewrite> rewrites;
    run_passes(graph, {.target = kSlowArithmetic,
                       .keeps_roundings = keeps_roundings,
                       .after_each = check,
                       .rewrites = &rewrites});
    return rewrites;
  }

  std::mt19937 random;
  Graph graph;
  Builder builder{graph};
  std::map<ValueId, Elements> given;
};

TEST(Algebra, KeepsTheMeaningOfRandomSumsOfConvolutions) {
  int moved = 0;
  for (unsigned seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    SmallModel model(seed);
    ValueId value = model.random_convolution();
    for (int64_t step = model.between(0, 3); step > 0; --step) value = model.random_affine_step(value);
    Shape shape = model.builder.shape(value);
    std::vector<int64_t> dimensions;
    for (int64_t each = 0; each < std::ssize(shape); ++each) {
      if (model.between(0, 2) > 0) dimensions.push_back(each);
    }
    shape.back() = (shape.back()->payload + 1) / 8 + 1;
    value = seed % 6 == 0 ? average_pool(model.builder, value, shape, {{8}, {8}, {1}, {1}}, true, 8)
                          : model.summed(value, dimensions);
    moved += static_cast<int>(std::ranges::count(model.compile(value), true, &AlgebraicRewrite::collapses));
  }
  EXPECT_GT(moved, 50);
}

TEST(Algebra, AnInfiniteInputGivesWhatItGaveBefore) {
  SmallModel model(1);
  const ValueId x = model.source(ValueKind::kInput, {3, 8}), w = model.source(ValueKind::kWeight, {8, 200});
  for (int column = 0; column < 200; ++column) model.given[w][column].real = column + 1;
  model.given[x][0].real = model.given[x][9].real = -INFINITY;  // Meet weights of one sign, and of both.
  EXPECT_EQ(model.compile(model.summed(model.matmul(x, w), {1})).size(), 1);
}

TEST(Algebra, LeavesAloneWhatIsNotLinearOrIsNeededAnyway) {
  for (const std::string_view reason : {"none", "ieee", "read elsewhere", "squared", "rounded"}) {
    SmallModel model(2);
    const ValueId x = model.source(ValueKind::kInput, {4, 8});
    ValueId value = model.matmul(x, model.source(ValueKind::kWeight, {8, 200}));
    if (reason == "squared") value = model.with(value, value, std::multiplies());
    if (reason == "rounded")
      value = model.with(value, value, [](Expr a, Expr) { return cast(a, DType::kF16); });
    const ValueId sum = model.summed(value, {1});
    const ValueId result = reason == "read elsewhere" ? model.with(value, sum, std::plus()) : sum;
    EXPECT_EQ(model.compile(result, reason == "ieee").size(), reason == "none" ? 1 : 0) << reason;
  }
}

TEST(Algebra, FoldsScalesOnEitherSideOfAProduct) {
  SmallModel model(3);
  const auto weight = [&](const Shape& shape) { return model.source(ValueKind::kWeight, shape); };
  const ValueId x = model.source(ValueKind::kInput, {32, 8});
  const ValueId scaled = model.with(x, weight({8}), std::multiplies());
  ValueId value = model.matmul(scaled, weight({8, 6}));
  value = model.with(value, weight({6}), std::plus());
  value = model.with(value, weight({6}), std::minus());
  value = model.with(value, weight({6}), std::multiplies());
  EXPECT_EQ(model.compile(value).size(), 2);
  const std::vector<bool> fixed = fixed_values(model.graph);
  EXPECT_EQ(operands_of(model.graph.nodes.back()).size(), 3);  // The product, a scale and a shift.
  for (const Node& node : model.graph.nodes) {
    if (node.kind != NodeKind::kReduce) continue;
    EXPECT_EQ(node.body[0][0]->payload, x);
  }
}

}  // namespace
}  // namespace fusewright
