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
constexpr int64_t kNeverSplit = 512;

// Whether neighbouring steps, rather than neighbouring rows, are neighbours in memory.
bool runs_along_memory(const Graph& graph, const Node& node, Expr step) {
  const std::vector<Expr> loads = find_all(Op::kLoad, node.body);
  if (loads.empty()) return true;
  const Expr largest = std::ranges::max(
      loads, {}, [&](Expr loaded) { return graph.max_bytes(static_cast<ValueId>(loaded->payload)); });
  const Expr offset = flatten(largest->operands, graph.values[largest->payload].shape);
  return (substitute(offset, step, 1) - substitute(offset, step, 0))->range.within({-1, 1}) &&
         offset.depends_on(step);
}

int64_t part_length(int64_t rows, int64_t length, bool along_memory, const Target& target) {
  // One worker takes one result, or as many neighbouring ones as fill a few cache lines.
  const int64_t workers = ceil_divide(rows, along_memory ? 1 : 64);
  const int64_t shortest = target.is_gpu ? (along_memory ? 8192 : 128) : (along_memory ? 32768 : 512);
  int64_t parts = ceil_divide(length, kLongestPart);
  if (workers < 2 * target.processors && length > 4 * shortest) {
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

void split_reduction(Graph& graph, Node& node, const Target& target, std::vector<Node>& nodes) {
  const int64_t length = max_elements(node.reduced);
  const Expr step = axes_over(node.reduced, static_cast<int>(graph.shape_of(node).size())).back();
  const bool along_memory = runs_along_memory(graph, node, step);
  if (along_memory && target.largest_cluster > 1 && length <= target.longest_whole_row()) return;
  const int64_t part = part_length(max_elements(graph.shape_of(node)), length, along_memory, target);
  if (part < length) nodes.push_back(partial_reduction(graph, node, part));
}

// Totals each part, scans the totals, and scans each part from the total before it. `whole` becomes those
// parts side by side.
void split_scan(Graph& graph, Node& whole, const Target& target, std::vector<Node>& nodes) {
  const Shape shape = graph.shape_of(whole);
  const int dimension = whole.scanned_dimension;
  const int rank = static_cast<int>(shape.size());
  const Index axes = axes_over(shape);
  const int64_t longest = shape[dimension]->range.high;
  const int64_t length = part_length(max_elements(shape) / longest, longest,
                                     runs_along_memory(graph, whole, axes[dimension]), target);
  if (length == longest) return;

  Shape of_totals = shape;
  of_totals[dimension] = ceil_div(shape[dimension], length);
  Shape of_parts = of_totals;
  of_parts.insert(of_parts.begin() + dimension + 1, length);
  const auto add_node = [&](Node node, const char* suffix, const Shape& own) {
    node.monoid = whole.monoid;
    node.origins = whole.origins;
    for (const ValueId result : whole.results) {
      const Value value = graph.values[result];
      node.results.push_back(
          graph.add_value({.name = value.name + suffix, .dtype = value.dtype, .shape = own}));
    }
    return nodes.emplace_back(std::move(node)).results;
  };
  const auto loads = [&](const std::vector<ValueId>& values, const Index& index) {
    std::vector<Expr> loaded;
    for (const ValueId value : values) loaded.push_back(graph.load(value, index));
    return loaded;
  };
  const auto or_identity = [&](Expr condition, std::vector<Expr> operands) {
    for (size_t each = 0; each < operands.size(); ++each)
      operands[each] = select(condition, operands[each], whole.monoid.identity[each]);
    return operands;
  };
  const auto operands_at = [&](Index part, Expr step) {
    part[dimension] = part[dimension] * length + step;
    return or_identity(less(part[dimension], shape[dimension]), Rewriter().replace(axes, part)(whole.body));
  };

  const Index part = axes_over(of_totals);
  const auto totals = add_node(
      {.kind = NodeKind::kReduce, .body = operands_at(part, axis(rank, length)), .reduced = {length}},
      ".parts", of_totals);
  const auto so_far =
      add_node({.kind = NodeKind::kScan, .body = loads(totals, part), .scanned_dimension = dimension},
               ".so_far", of_totals);
  Index own = axes_over(of_parts);
  const Expr step = own[dimension + 1];
  own.erase(own.begin() + dimension + 1);
  Index previous = own;
  previous[dimension] = own[dimension] - 1;
  const std::vector<Expr> before =
      or_identity(less(0, own[dimension]) & less(step, 1), loads(so_far, previous));
  const auto parts = add_node({.kind = NodeKind::kScan,
                               .body = whole.monoid.apply(before, operands_at(own, step)),
                               .scanned_dimension = dimension + 1},
                              ".within", of_parts);

  Index place = axes;
  place[dimension] = axes[dimension] / length;
  place.insert(place.begin() + dimension + 1, axes[dimension] % length);
  for (size_t each = 0; each < parts.size(); ++each)
    nodes.push_back({.results = {whole.results[each]},
                     .body = {graph.load(parts[each], place)},
                     .origins = whole.origins});
  whole = std::move(nodes.back());
  nodes.pop_back();
}

}  // namespace

void split_reductions(Graph& graph, const Target& target,
                      const std::function<bool(const Node&)>& stays_whole) {
  std::vector<Node> nodes;
  for (Node& node : graph.nodes) {
    if (node.kind == NodeKind::kReduce && max_elements(node.reduced) > kNeverSplit && !stays_whole(node))
      split_reduction(graph, node, target, nodes);
    if (node.kind == NodeKind::kScan) split_scan(graph, node, target, nodes);
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace fusewright
