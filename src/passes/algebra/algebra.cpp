#include "passes/algebra/algebra.h"

#include <algorithm>
#include <functional>

#include "passes/algebra/folded_scales.h"
#include "passes/algebra/moved_sums.h"

namespace fusewright {
namespace {

using AlgebraRule = std::function<std::optional<AlgebraicRewrite>(AlgebraWorkbench&, Node&)>;

// Goes from the last node to the first, so that a rule meets the end of a chain of steps before its middle,
// which is dead by then if the rule applied.
void apply_rule(Graph& graph, const AlgebraRule& rule, std::vector<AlgebraicRewrite>& rewrites) {
  AlgebraWorkbench bench(graph);
  std::vector<bool> is_live(graph.values.size());
  for (const GraphOutput& output : graph.outputs) is_live[output.value] = true;
  std::vector<Node> nodes;
  const auto keep = [&](const Node& node) {
    is_live.resize(graph.values.size());
    for (const ValueId operand : operands_of(node)) is_live[operand] = true;
    nodes.push_back(node);
  };
  const auto earlier = static_cast<int64_t>(rewrites.size());
  for (auto original = graph.nodes.rbegin(); original != graph.nodes.rend(); ++original) {
    if (!original->call.has_effects &&
        std::ranges::none_of(original->results, [&](ValueId result) { return is_live[result]; }))
      continue;
    Node node = *original;
    if (const std::optional<AlgebraicRewrite> rewrite = rule(bench, node)) rewrites.push_back(*rewrite);
    keep(node);
    const std::vector<Node> added = bench.take();
    std::for_each(added.rbegin(), added.rend(), keep);
  }
  std::reverse(rewrites.begin() + earlier, rewrites.end());
  graph.nodes.assign(std::make_move_iterator(nodes.rbegin()), std::make_move_iterator(nodes.rend()));
}

}  // namespace

std::vector<AlgebraicRewrite> apply_algebra(Graph& graph, const Target& target, int64_t most_bytes) {
  const auto is_sum = [](const Node& node) {
    return node.kind == NodeKind::kReduce && node.monoid.name == "sum";
  };
  if (std::ranges::none_of(graph.nodes, is_sum)) return {};
  double steps = 0;
  for (const Node& node : graph.nodes)
    steps += is_sum(node) ? static_cast<double>(graph.max_evaluations(node)) : 0;

  std::vector<AlgebraicRewrite> rewrites;
  apply_rule(
      graph, [&](AlgebraWorkbench& bench, Node& node) { return move_sum(bench, node, target, most_bytes); },
      rewrites);
  double saved = 0;
  for (const AlgebraicRewrite& rewrite : rewrites) saved += rewrite.saved_steps;
  for (AlgebraicRewrite& rewrite : rewrites) rewrite.collapses = 2 * saved > steps;
  apply_rule(graph, fold_steps_after, rewrites);
  apply_rule(graph, fold_scale_before, rewrites);
  return rewrites;
}

}  // namespace fusewright
