#include "passes/split_reductions.h"

#include <algorithm>

#include "ir/arithmetic.h"
#include "ir/interval.h"
#include "ir/rewrite.h"
#include "ir/shape.h"

namespace fusewright {
namespace {

// Past this length one worker's sum would drift, even in two levels.
constexpr int64_t kLongestPart = 1 << 21;

// Whether neighbouring steps of the reduction, rather than neighbouring results, are neighbours in memory.
bool runs_along_memory(const Graph& graph, const Node& node) {
  const Expr step = axes_over(node.reduced, static_cast<int>(graph.shape_of(node).size())).back();
  const std::vector<Expr> loads = find_all(Op::kLoad, node.body);
  if (loads.empty()) return true;
  const Expr largest = std::ranges::max(
      loads, {}, [&](Expr loaded) { return graph.max_bytes(static_cast<ValueId>(loaded->payload)); });
  const Expr offset = flatten(largest->operands, graph.values[largest->payload].shape);
  return substitute(offset, step, 1) - substitute(offset, step, 0) == 1;
}

int64_t part_length(const Graph& graph, const Node& node, const Target& target) {
  const int64_t length = max_elements(node.reduced);
  const bool along_memory = runs_along_memory(graph, node);
  // One worker takes one result, or as many neighbouring ones as fill a few cache lines.
  const int64_t workers = ceil_divide(max_elements(graph.shape_of(node)), along_memory ? 1 : 64);
  const int64_t shortest = target.is_gpu ? (along_memory ? 8192 : 128) : (along_memory ? 32768 : 512);
  int64_t parts = ceil_divide(length, kLongestPart);
  if (workers < 2 * target.processors && length >= 4 * shortest + 1) {
    parts = std::max(parts, std::min(ceil_divide(8 * target.processors, workers), length / shortest));
  }
  if (parts <= 1) return length;
  // A length that divides needs no mask.
  const int64_t wanted = ceil_divide(ceil_divide(length, parts), 32) * 32;
  for (int64_t divisor = wanted; divisor > wanted / 2; divisor -= 32) {
    if (length % divisor == 0) return divisor;
  }
  return wanted;
}

Node partial_reduction(Graph& graph, Node& whole, int64_t length) {
  const Shape shape = graph.shape_of(whole);
  const int rank = static_cast<int>(shape.size());
  const Expr parts = ceil_div(element_count(whole.reduced), length);
  const Expr position = axis(0, parts) * length + axis(rank + 1, length);
  Rewriter in_part;
  in_part.replace(axes_over(concatenated(shape, whole.reduced)),
                  concatenated(axes_over(shape, 1), unflatten(position, whole.reduced)));

  Node partial{
      .kind = NodeKind::kReduce, .reduced = {length}, .monoid = whole.monoid, .origins = whole.origins};
  for (size_t each = 0; each < whole.results.size(); ++each) {
    const Value result = graph.values[whole.results[each]];
    partial.results.push_back(graph.add_value(
        {.name = result.name + ".parts", .dtype = result.dtype, .shape = concatenated({parts}, shape)}));
    partial.body.push_back(select(less(position, element_count(whole.reduced)), in_part(whole.body[each]),
                                  whole.monoid.identity[each]));
    whole.body[each] = graph.load(partial.results[each], concatenated({axis(rank, parts)}, axes_over(shape)));
  }
  whole.reduced = {parts};
  whole.origins = {whole.origins.back()};
  return partial;
}

}  // namespace

void split_reductions(Graph& graph, const Target& target,
                      const std::function<bool(const Node&)>& stays_whole) {
  std::vector<Node> nodes;
  for (Node& node : graph.nodes) {
    if (node.kind == NodeKind::kReduce) {
      const int64_t length = part_length(graph, node, target);
      if (length < max_elements(node.reduced) && !stays_whole(node))
        nodes.push_back(partial_reduction(graph, node, length));
    }
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace fusewright
