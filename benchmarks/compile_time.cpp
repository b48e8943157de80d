// Times the compiler alone, from building a graph to its finished plan, on ever more layers.
//
//   cmake --build --preset dev --target compile_time && build/dev/bin/compile_time

#include <fmt/core.h>

#include <ctime>

#include "import/ops/movement.h"
#include "import/ops/reductions.h"
#include "import/ops/scalars.h"
#include "passes/passes.h"
#include "pipeline/assembly.h"

namespace fusewright {
namespace {

// A norm, a matmul, a softmax over heads and a residual. Neighbouring layers differ in their constants.
ValueId layer(Builder& builder, ValueId x, int number) {
  const Shape shape = builder.shape(x);
  const auto at = [&](ValueId value, const Index& index) { return builder.at(value, index); };
  builder.begin(fmt::format("layer{}", number), {.op = "layer", .line = number});
  const Moments found = moments(builder, {shape, {1}}, x);
  const ValueId normalised = builder.map(shape, DType::kF32, [&](const Index& index) {
    const Expr scale = math("rsqrt", at(found.squared_deviations, index) + (1 + number % 16));
    return found.scaled_deviation(builder, at(x, index), scale, index);
  });
  const ValueId weight = builder.add_source(
      {fmt::format("weight{}", number), ValueKind::kWeight, DType::kF32, {shape[1], shape[1]}});
  const ValueId product = builder.contract(shape, shape[1], DType::kF32, [&](const Index& index, Expr step) {
    return at(normalised, {index[0], step}) * at(weight, {index[1], step});
  });
  const ValueId heads = permuted(builder, reshaped(builder, product, {shape[0], 8, shape[1] / 8}), {1, 0, 2});
  const ValueId mixed =
      reshaped(builder, permuted(builder, softmax(builder, heads, 2, DType::kF32, false), {1, 0, 2}), shape);
  return builder.map(shape, DType::kF32,
                     [&](const Index& index) { return at(x, index) + gelu(at(mixed, index), false); });
}

void time_compiling(size_t nodes) {
  const std::clock_t start = std::clock();
  const Target target = Target::of(GpuFacts{.capability = 90, .multiprocessors = 132});
  Graph graph;
  Builder builder(graph);
  ValueId x = builder.add_source({"x", ValueKind::kInput, DType::kF32, {128, 512}});
  for (int number = 0; graph.nodes.size() < nodes; ++number) x = layer(builder, x, number);
  graph.outputs.push_back({x, builder.shape(x)});

  const std::vector<Region> regions = run_passes(graph, {target});
  TuningRecords records(std::nullopt);
  Progress quiet;
  const std::vector<Tuned> tuned = tune(groups_to_tune(regions), {target, "sm_90a"}, records, quiet);
  const Plan plan = assemble(graph, regions, tuned, target, "sm_90a").plan;
  fmt::print("{:6} nodes, {:5} launches: {:.2f} s\n", nodes, plan.run.size(),
             static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
}

}  // namespace
}  // namespace fusewright

int main() {
  for (const size_t nodes : {2000, 5000, 10000, 20000}) fusewright::time_compiling(nodes);
}
