#include "passes/narrow_results.h"

#include <algorithm>
#include <ranges>

#include "ir/rewrite.h"
#include "ir/shape.h"

namespace fusewright {
namespace {

bool reads_in_place(const Graph& graph, const Node& map, Expr loaded) {
  const Shape& own = graph.shape_of(map);
  const Shape& other = graph.values[loaded->payload].shape;
  return element_count(own) == element_count(other) &&
         flatten(axes_over(own), own) == flatten(loaded->operands, other);
}

// For each value, the convolution whose kernel can make it, or null.
std::vector<const Node*> convolutions_of_values(const Graph& graph) {
  const std::vector<bool> is_fixed = fixed_values(graph);
  std::vector<const Node*> convolutions(graph.values.size());
  std::vector<const Node*> awaited(graph.values.size());  // The last node it needs that is no Map.
  for (const Node& node : graph.nodes) {
    for (const ValueId result : node.results) {
      if (is_fixed[result]) continue;
      if (node.kind != NodeKind::kMap) {
        awaited[result] = &node;
        if (node.factor_type && node.reduced.size() > 1) convolutions[result] = &node;
        continue;
      }
      std::vector<Expr> loads = find_all(Op::kLoad, node.body);
      for (const Expr loaded : loads) awaited[result] = std::max(awaited[result], awaited[loaded->payload]);
      std::erase_if(loads, [&](Expr loaded) { return awaited[loaded->payload] != awaited[result]; });
      const auto is_at_hand = [&](Expr loaded) {
        return convolutions[loaded->payload] != nullptr && reads_in_place(graph, node, loaded);
      };
      if (std::ranges::all_of(loads, is_at_hand)) convolutions[result] = awaited[result];
    }
  }
  return convolutions;
}

}  // namespace

std::vector<bool> narrow_results(const Graph& graph) {
  const std::vector<const Node*> convolutions = convolutions_of_values(graph);
  std::vector<bool> leaves_kernel(graph.values.size());
  std::vector<bool> is_narrow_result(graph.values.size());
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (node.results.empty() || node.summarises_tiles) continue;
    const ValueId result = node.results[0];
    const DType dtype = graph.values[result].dtype;
    is_narrow_result[result] = leaves_kernel[result] && is_float(dtype) && size_of(dtype) == 2;
    const bool passes_on = leaves_kernel[result] && !is_narrow_result[result];
    for (const ValueId operand : operands_of(node)) {
      if (convolutions[operand] != nullptr && (convolutions[operand] != convolutions[result] || passes_on))
        leaves_kernel[operand] = true;
    }
  }
  return is_narrow_result;
}

}  // namespace fusewright
