#include "passes/scans.h"

#include <algorithm>

#include "ir/arithmetic.h"
#include "ir/rewrite.h"
#include "ir/shape.h"

namespace fusewright {
namespace {

// The subscripts with which `reader` loads the scan's results, if they are always the same.
std::optional<Index> only_subscripts(const Node& scan, const Node& reader) {
  std::optional<Index> subscripts;
  for (const Expr loaded : find_all(Op::kLoad, reader.body)) {
    if (std::ranges::count(scan.results, loaded->payload) == 0) continue;
    if (subscripts && *subscripts != loaded->operands) return std::nullopt;
    subscripts = loaded->operands;
  }
  return subscripts;
}

void align(Graph& graph, Node& scan, Node& reader) {
  const Shape from = graph.shape_of(scan);
  const Shape to = graph.shape_of(reader);
  const std::optional<Index> subscripts = only_subscripts(scan, reader);
  if (!subscripts || max_elements(to) > 2 * max_elements(from) ||
      std::ranges::any_of(*subscripts, [](Expr each) { return each->reads_memory; }))
    return;
  const Expr place = (*subscripts)[scan.scanned_dimension];
  const Index axes = axes_over(to);
  const auto along = std::ranges::find_if(axes, [&](Expr each) { return place.depends_on(each); });
  if (along == axes.end() ||
      std::ranges::count_if(*subscripts, [&](Expr each) { return each.depends_on(*along); }) != 1)
    return;
  const bool is_backwards = (place + *along)->axes == 0;
  const Expr first = is_backwards ? place + *along - ((*along)[0] - 1) : place - *along;
  if (first->axes != 0 || first->range.high > 0) return;

  scan.body = Rewriter().replace(axes_over(from), *subscripts)(scan.body);
  Rewriter in_place;
  for (size_t each = 0; each < scan.results.size(); ++each) {
    scan.body[each] =
        select(in_range(place, from[scan.scanned_dimension]), scan.body[each], scan.monoid.identity[each]);
    graph.values[scan.results[each]].shape = to;
    in_place.replace(graph.load(scan.results[each], *subscripts), graph.load(scan.results[each], axes));
  }
  scan.scanned_dimension = static_cast<int>(along - axes.begin());
  scan.scans_backwards = is_backwards;
  reader.body = in_place(reader.body);
}

}  // namespace

void align_scans(Graph& graph) {
  std::vector<std::vector<Node*>> readers(graph.values.size());
  for (const GraphOutput& output : graph.outputs) readers[output.value].push_back(nullptr);
  for (Node& node : graph.nodes) {
    for (const ValueId operand : operands_of(node)) readers[operand].push_back(&node);
  }
  for (Node& node : graph.nodes) {
    if (node.kind != NodeKind::kScan) continue;
    std::vector<Node*> all;
    for (const ValueId result : node.results) all = concatenated(std::move(all), readers[result]);
    if (all.size() == 1 && all[0] != nullptr && all[0]->kind == NodeKind::kMap) align(graph, node, *all[0]);
  }
}

void widen_scans(Graph& graph) {
  for (Node& node : graph.nodes) {
    for (const Op op : {Op::kAdd, Op::kMul}) {
      if (node.kind != NodeKind::kScan || node.monoid != simple_monoid(op, DType::kF32)) continue;
      node.monoid = simple_monoid(op, DType::kF64);
      node.body = {promote(node.body[0], DType::kF64)};
    }
  }
}

}  // namespace fusewright
