#include "passes/concatenations.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "ir/arithmetic.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/products.h"

namespace fusewright {
namespace {

// As the importers write one.
Expr element_of(const Graph& graph, const Concatenation& joined, const Shape& shape) {
  const Index axes = axes_over(shape);
  const Expr along = axes[joined.dimension];
  Expr element;
  for (size_t each = joined.parts.size(); each-- > 0;) {
    const Shape& own = graph.values[joined.parts[each]].shape;
    const Expr within = own[joined.dimension] == 1 ? 0 : along - joined.starts[each];
    const Expr part = graph.load(joined.parts[each], replaced(axes, joined.dimension, within));
    element = element ? select(less(along, joined.starts[each + 1]), part, element) : part;
  }
  return element;
}

// Those that a kernel of ours stores through plain subscripts, and that only such kernels read.
std::vector<bool> movable_values(const Graph& graph) {
  const std::vector<bool> fixed = fixed_values(graph);
  std::vector<bool> is_movable(graph.values.size());
  for (const Node& node : graph.nodes) {
    const bool is_opaque = node.kind == NodeKind::kCall || node.kind == NodeKind::kAttention;
    for (const ValueId operand : is_opaque ? operands_of(node) : std::vector<ValueId>())
      is_movable[operand] = false;
    for (const ValueId result : node.results)
      is_movable[result] = (node.kind == NodeKind::kMap || node.kind == NodeKind::kReduce) && !fixed[result];
  }
  for (const GraphOutput& output : graph.outputs) is_movable[output.value] = false;
  return is_movable;
}

Place place_within(const Graph& graph, ValueId value, int dimension, int64_t start) {
  Place place = graph.values[value].place.value_or(Place{value, Index(graph.values[value].shape.size(), 0)});
  place.start[dimension] = place.start[dimension] + start;
  return place;
}

// Where the whole must lie, if its parts already lie side by side.
std::optional<Place> place_around(const Graph& graph, const Concatenation& joined) {
  const std::optional<Place>& first = graph.values[joined.parts[0]].place;
  for (size_t each = 0; first && each < joined.parts.size(); ++each) {
    const Place own = place_within(graph, joined.parts[each], joined.dimension, -joined.starts[each]);
    if (own.whole != first->whole || own.start != first->start) return std::nullopt;
  }
  return first;
}

}  // namespace

std::optional<Concatenation> as_concatenation(const Graph& graph, const Node& node) {
  if (node.kind != NodeKind::kMap || !node.body[0].is(Op::kSelect)) return std::nullopt;
  Concatenation joined{};
  Expr link = node.body[0];
  for (; link.is(Op::kSelect) && link[1].is(Op::kLoad); link = link[2])
    joined.parts.push_back(static_cast<ValueId>(link[1]->payload));
  if (!link.is(Op::kLoad)) return std::nullopt;
  joined.parts.push_back(static_cast<ValueId>(link->payload));

  const Value& whole = graph.values[node.results[0]];
  joined.dimension = static_cast<int>(
      std::ranges::mismatch(whole.shape, graph.values[joined.parts[0]].shape).in1 - whole.shape.begin());
  if (joined.dimension == std::ssize(whole.shape)) return std::nullopt;
  int64_t end = 0;
  for (const ValueId part : joined.parts) {
    const Value& own = graph.values[part];
    if (own.dtype != whole.dtype || own.shape.size() != whole.shape.size()) return std::nullopt;
    const std::optional<int64_t> length = own.shape[joined.dimension].as_integer();
    if (!length || own.shape != replaced(whole.shape, joined.dimension, *length)) return std::nullopt;
    joined.starts.push_back(std::exchange(end, end + *length));
  }
  const bool is_one =
      whole.shape[joined.dimension] == end && element_of(graph, joined, whole.shape) == node.body[0];
  return is_one ? std::optional(joined) : std::nullopt;
}

void keep_concatenations(Graph& graph) {
  const std::vector<bool> fixed = fixed_values(graph);
  const std::vector<bool> is_movable = movable_values(graph);
  std::vector<bool> is_stored_anyway(graph.values.size());
  std::map<ValueId, ValueId> copies;
  std::vector<Node> added;
  for (Node& node : graph.nodes) {
    const Value whole = graph.values[node.results[0]];
    const auto is_followed = [&](ValueId operand) {
      return is_stored_anyway[operand] &&
             max_elements(graph.values[operand].shape) == max_elements(whole.shape);
    };
    for (const ValueId result : node.results) {
      is_stored_anyway[result] =
          node.kind == NodeKind::kReduce ||
          (node.kind == NodeKind::kMap && std::ranges::any_of(operands_of(node), is_followed));
    }
    std::optional<Concatenation> joined = as_concatenation(graph, node);
    if (!joined || std::set(joined->parts.begin(), joined->parts.end()).size() < joined->parts.size() ||
        std::ranges::any_of(joined->parts, [&](ValueId part) { return fixed[part]; }))
      continue;
    int64_t free_bytes = 0;
    for (const ValueId part : joined->parts) {
      if ((is_stored_anyway[part] && is_movable[part]) || graph.values[part].stays_stored ||
          copies.contains(part))
        free_bytes += graph.max_bytes(part);
    }
    if (4 * free_bytes < graph.max_bytes(node.results[0])) continue;

    for (ValueId& part : joined->parts) {
      if (!is_movable[part] && !copies.contains(part)) {
        const Value own = graph.values[part];
        copies[part] =
            graph.add_value({own.name + ".copy", ValueKind::kComputed, own.dtype, own.shape, own.range});
        added.push_back({.results = {copies[part]},
                         .body = {graph.load(part, axes_over(own.shape))},
                         .origins = node.origins});
      }
      if (!is_movable[part]) part = copies[part];
      graph.values[part].stays_stored = true;
    }
    node.body = {element_of(graph, *joined, whole.shape)};
    is_stored_anyway[node.results[0]] = graph.values[node.results[0]].stays_stored = true;
  }
  add_nodes_before_readers(graph, std::move(added));
}

void place_concatenations(Graph& graph) {
  const std::vector<bool> is_movable = movable_values(graph);
  for (Node& node : std::views::reverse(graph.nodes)) {
    const ValueId whole = node.results[0];
    const std::optional<Concatenation> joined =
        graph.values[whole].stays_stored ? as_concatenation(graph, node) : std::nullopt;
    if (!joined) continue;
    const auto is_free = [&](ValueId part) {
      return is_movable[part] && !graph.values[part].place && std::ranges::count(joined->parts, part) == 1;
    };
    if (std::ranges::all_of(joined->parts, is_free)) {
      for (size_t each = 0; each < joined->parts.size(); ++each)
        graph.values[joined->parts[each]].place =
            place_within(graph, whole, joined->dimension, joined->starts[each]);
      node.is_in_place = true;
    } else if (is_movable[whole] && !graph.values[whole].place) {
      graph.values[whole].place = place_around(graph, *joined);
      node.is_in_place = graph.values[whole].place.has_value();
    }
  }
}

}  // namespace fusewright
