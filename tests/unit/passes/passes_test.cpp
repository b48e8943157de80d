#include "passes/passes.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

#include "emit/plan_builder.h"
#include "import/ops/movement.h"
#include "import/ops/reductions.h"
#include "ir/interpreter.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "schedule/candidates.h"

namespace fusewright {
namespace {

const Target kGpu = Target::of(GpuFacts{.capability = 90, .multiprocessors = 132});

// A value made from two earlier ones by a random operator.
ValueId random_operation(Builder& builder, std::mt19937& random, ValueId a, ValueId b) {
  const Shape shape = builder.shape(a);
  const int dimension = static_cast<int>(random() % 2);
  const int64_t extent = shape[dimension]->payload;
  const ValueId like_a = reindexed(builder, b, shape, [&](const Index& index) {
    return unflatten(flatten(index, shape) % element_count(builder.shape(b)), builder.shape(b));
  });
  const Slice every_other{dimension, extent > 1 ? 1 : 0, std::max<int64_t>(extent / 2, 1), 2};
  Shape doubled = shape;
  doubled[dimension] = 2 * extent;
  switch (random() % 10) {
    case 0:
      return permuted(builder, a, {1, 0});
    case 1:
      return reshaped(builder, a, {shape[1], shape[0]});
    case 2:
      return with_slice_replaced(builder, a, sliced(builder, like_a, every_other), every_other);
    case 3:
      return extent > 12 ? sliced(builder, a, every_other)
                         : joined(builder, {a, like_a}, dimension, doubled, DType::kF32);
    case 4:
      return softmax(builder, a, dimension, DType::kF32, false);
    case 5:
      return reduced(builder, {shape, {dimension}}, Op::kAdd, DType::kF32,
                     std::bind_front(&Builder::at, &builder, a));
    case 6:
      return moments(builder, {shape, {dimension}}, a).squared_deviations;
    case 7: {
      const auto summed = [&](ValueId source) {
        return reduced(builder, {shape, {1 - dimension}}, Op::kAdd, DType::kF32,
                       std::bind_front(&Builder::at, &builder, source));
      };
      return joined(builder, {summed(a), summed(like_a)}, dimension, replaced(doubled, 1 - dimension, 1),
                    DType::kF32);
    }
    default:
      return builder.map(shape, DType::kF32, [&](const Index& index) {
        return math("tanh", builder.at(a, index)) - builder.at(like_a, index);
      });
  }
}

TEST(Passes, KeepTheMeaningOfRandomGraphs) {
  std::mt19937 random(3);
  int in_place = 0;
  for (int trial = 0; trial < 150; ++trial) {
    Graph graph;
    Builder builder(graph);
    std::vector<ValueId> values;
    std::map<ValueId, Elements> given;
    for (const ValueKind kind : {ValueKind::kInput, ValueKind::kWeight}) {
      values.push_back(builder.add_source({"source", kind, DType::kF32, {4, 6}}));
      for (int each = 0; each < 24; ++each)
        given[values.back()].push_back({.real = std::normal_distribution()(random)});
    }
    for (int step = 0; step < 8; ++step) {
      builder.begin("v" + std::to_string(step), {});
      values.push_back(random_operation(builder, random, values.end()[-1 - static_cast<int>(random() % 2)],
                                        values[random() % values.size()]));
    }
    for (const ValueId output : {values.back(), values[random() % values.size()]})
      graph.outputs.push_back({output, builder.shape(output)});

    const std::vector<Elements> expected = interpret(graph, given);
    const auto check = [&](std::string_view stage, const Graph& now) {
      const std::vector<Elements> actual = interpret(now, given);
      const auto is_near = [](Scalar a, Scalar b) { return std::abs(a.real - b.real) < 1e-9; };
      for (size_t each = 0; each < expected.size(); ++each) {
        EXPECT_TRUE(std::ranges::equal(actual[each], expected[each], is_near)) << stage << "\n"
                                                                               << to_string(now);
      }
    };
    std::set<ValueId> made = {values[0], values[1]};
    for (const Region& region : run_passes(graph, {kGpu, false, check})) {
      for (const Node& node : graph.nodes) {
        const auto is_made = [&](ValueId part) { return made.contains(part); };
        if (node.is_in_place && std::ranges::all_of(operands_of(node), is_made))
          in_place += made.insert(node.results[0]).second;
      }
      for (const Slot& slot : std::get<Group>(region.work).slots) {
        EXPECT_EQ(made.insert(slot.value).second, slot.is_written) << slot.name << "\n" << to_string(graph);
      }
    }
  }
  EXPECT_GT(in_place, 10);
}

std::vector<Region> regions_of_softmax(const Shape& shape, int dimension) {
  Graph graph;
  Builder builder(graph);
  builder.begin("y", {});
  const ValueId x = builder.add_source({"x", ValueKind::kInput, DType::kF32, shape});
  graph.outputs.push_back({softmax(builder, x, dimension, DType::kF32, false), shape});
  return run_passes(graph, {kGpu});
}

TEST(Fusion, ASoftmaxOverAnyDimensionIsOneKernelThatMovesItsDataOnce) {
  for (const int dimension : {0, 1, 2}) {
    const std::vector<Region> regions = regions_of_softmax({60, 70, 80}, dimension);
    ASSERT_EQ(regions.size(), 1);
    EXPECT_EQ(std::get<Group>(regions[0].work).bytes(), 2 * 4 * 60 * 70 * 80);
  }
}

TEST(Fusion, OffsetsPast32BitsAreComputedIn64) {
  const Group group = std::get<Group>(regions_of_softmax({(1 << 21) + 1, 1024}, 1).at(0).work);
  const Candidate plain{"plain", group.slots, {}, {SweepProgram{group.sweeps, {}}}};
  EXPECT_NE(plan_for_candidate(plain, "sm_80", {}).kernels[0].source.find("i64(row) * 1024"),
            std::string::npos);
}

TEST(Schedules, ThoseThatSpareMemoryKeepNothingAsLargeAsAnOperand) {
  Graph graph;
  Builder builder(graph);
  builder.begin("z", {});
  const ValueId x = builder.add_source({"x", ValueKind::kInput, DType::kF32, {128, 8192}});
  const ValueId y = builder.add_source({"y", ValueKind::kInput, DType::kF32, {8192, 512}});
  const Shape shape = {128, 512};
  const auto term = [&](const Index& index, Expr k) {
    return builder.at(x, {index[0], k}) * builder.at(y, {k, index[1]});
  };
  graph.outputs.push_back({builder.contract(shape, 8192, DType::kF32, term), shape});
  Target target = kGpu;
  target.max_shared_bytes = 227 << 10;
  target.bytes_per_us = 3e6;
  const Group group = std::get<Group>(run_passes(graph, {target}).at(0).work);
  const auto largest_scratch = [&](const Target& chosen) {
    int64_t bytes = 0;
    for (const Candidate& candidate : candidates_for(group, chosen)) {
      for (const Slot& slot : candidate.slots) bytes = std::max(bytes, slot.value < 0 ? slot.max_bytes() : 0);
    }
    return bytes;
  };
  EXPECT_GE(largest_scratch(target), 128 * 8192 * 4);
  EXPECT_LT(largest_scratch(target.sparing_memory()), 128 * 8192 * 4 / 4);
}

TEST(Verifier, RefusesAValueThatIsReadBeforeItIsMade) {
  Graph graph;
  const ValueId value = graph.add_value({.name = "loop", .dtype = DType::kF32});
  graph.nodes.push_back({.results = {value}, .body = {graph.load(value, {})}});
  EXPECT_THROW(verify(graph, "a test"), std::runtime_error);
}

}  // namespace
}  // namespace fusewright
