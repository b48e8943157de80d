#include "passes/overwrites.h"

#include <algorithm>

#include "ir/arithmetic.h"
#include "ir/rewrite.h"
#include "ir/shape.h"

namespace fusewright {
namespace {

bool loads(Expr expr, ValueId value) {
  return std::ranges::any_of(find_all(Op::kLoad, {&expr, 1}),
                             [&](Expr loaded) { return loaded->payload == value; });
}

// Outputs are read after the last node.
std::vector<size_t> last_readers(const Graph& graph) {
  std::vector<size_t> last(graph.values.size());
  for (size_t place = 0; place < graph.nodes.size(); ++place) {
    for (const ValueId operand : operands_of(graph.nodes[place])) last[operand] = place;
  }
  for (const GraphOutput& output : graph.outputs) last[output.value] = graph.nodes.size();
  return last;
}

}  // namespace

void place_overwrites(Graph& graph) {
  const std::vector<size_t> last_reader = last_readers(graph);
  std::vector<Node> nodes;
  for (size_t place = 0; place < graph.nodes.size(); ++place) {
    Node& node = graph.nodes[place];
    if (node.overwritten) {
      ValueId base = *node.overwritten;
      const Value old = graph.values[base];
      const auto add_map = [&](const char* suffix, const Shape& shape, Expr element) {
        const ValueId made = graph.add_value({.name = old.name + suffix, .dtype = old.dtype, .shape = shape});
        nodes.push_back({.results = {made}, .body = {element}, .origins = node.origins});
        return made;
      };
      const auto is_returned = [&](const GraphOutput& output) {
        return output.value == node.results[0] && !output.updates;
      };
      if (last_reader[base] > place || loads(node.body[1], base) ||
          std::ranges::any_of(graph.outputs, is_returned)) {
        base = add_map(".copy", old.shape, graph.load(base, axes_over(old.shape)));
      } else if (loads(node.body[0], base)) {  // One step may read what another writes.
        const Index steps = axes_over(node.reduced, static_cast<int>(old.shape.size()));
        node.body[0] = graph.load(
            add_map(".patch", node.reduced, substitute(node.body[0], steps, axes_over(node.reduced))), steps);
      }
      node.overwritten = base;
      graph.values[node.results[0]].place = Place{graph.owner_of(base), Index(old.shape.size(), 0)};
    }
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace fusewright
