#include "ir/verifier.h"

#include <algorithm>

#include "base/error.h"
#include "ir/attention.h"
#include "ir/rewrite.h"
#include "ir/shape.h"

namespace fusewright {
namespace {

const char* fault_in_expression(const Graph& graph, Expr expr, const Index& axes) {
  if (expr.is(Op::kAxis) && std::ranges::find(axes, expr) == axes.end())
    return "uses an axis that it does not have";
  if (expr.is(Op::kVariable) || expr.is(Op::kRead)) return "holds an expression that belongs in a kernel";
  if (expr.is(Op::kSymbol) && expr->payload >= std::ssize(graph.symbols)) return "uses an undeclared size";
  if (!expr.is(Op::kLoad)) return nullptr;
  const Value& value = graph.values[expr->payload];
  if (expr->stored != value.dtype) return "loads a value as another type";
  if (expr->operands.size() != value.shape.size()) return "loads with the wrong number of subscripts";
  const auto is_index = [](Expr subscript) { return subscript->dtype == DType::kIndex; };
  return std::ranges::all_of(expr->operands, is_index) ? nullptr : "has a subscript that is not an index";
}

const char* fault_in_attention(const Graph& graph, const Node& node) {
  for (const Expr expr : post_order(node.body)) {
    if (expr == Attention::product() || expr == Attention::total()) continue;
    if (const char* fault = fault_in_expression(graph, expr, Attention::of(node).axes())) return fault;
  }
  return nullptr;
}

const char* fault_in_node(const Graph& graph, const Node& node, const std::vector<bool>& defined) {
  for (const ValueId operand : operands_of(node)) {
    if (operand >= std::ssize(defined) || !defined[operand]) return "reads a value before it is made";
  }
  if (std::ranges::any_of(node.results, [&](ValueId result) { return defined[result]; }))
    return "is made twice";
  if (node.kind == NodeKind::kCall) return nullptr;
  if (node.kind == NodeKind::kAttention) return fault_in_attention(graph, node);
  const bool combines = node.kind != NodeKind::kMap && !node.overwritten;
  const size_t width = combines ? node.monoid.identity.size() : 1;
  const bool scatters = node.kind == NodeKind::kScatter;
  if (node.body.size() != width + (scatters ? 1 : 0) || node.results.size() != width)
    return "has the wrong number of results";
  if (scatters && node.body.back()->dtype != DType::kIndex)
    return "scatters to an offset that is not an index";
  if (node.overwritten && (graph.values[*node.overwritten].shape != graph.shape_of(node) ||
                           graph.values[*node.overwritten].dtype != graph.values[node.results[0]].dtype))
    return "overwrites a value of another shape or type";
  for (size_t each = 0; each < width; ++each) {
    const Value& result = graph.values[node.results[each]];
    // A scan may run wider than it is stored.
    if (node.kind != NodeKind::kScan && node.body[each]->dtype != compute_type(result.dtype))
      return "computes another type than its result's";
    if (combines && node.monoid.identity[each]->dtype != node.body[each]->dtype)
      return "accumulates another type than it computes";
    if (result.shape != graph.shape_of(node)) return "has results of different shapes";
  }
  const Index axes = axes_over(concatenated(graph.shape_of(node), node.reduced));
  for (const Expr expr : post_order(node.body)) {
    if (const char* fault = fault_in_expression(graph, expr, axes)) return fault;
  }
  return nullptr;
}

}  // namespace

void verify(const Graph& graph, std::string_view stage) {
  std::vector<bool> defined;
  defined.reserve(graph.values.size());
  for (const Value& value : graph.values) defined.push_back(value.kind != ValueKind::kComputed);
  for (const Node& node : graph.nodes) {
    FUSEWRIGHT_CHECK(!node.results.empty(), "after {}, a node has no result", stage);
    const char* fault = fault_in_node(graph, node, defined);
    FUSEWRIGHT_CHECK(fault == nullptr, "after {}, {} {}", stage, graph.values[node.results[0]].name, fault);
    for (const ValueId result : node.results) defined[result] = true;
  }
  for (const GraphOutput& output : graph.outputs) {
    const Value& value = graph.values[output.value];
    FUSEWRIGHT_CHECK(defined[output.value], "after {}, nothing makes the output {}", stage, value.name);
    FUSEWRIGHT_CHECK(element_count(output.shape) == element_count(value.shape),
                     "after {}, the output {} has changed size", stage, value.name);
  }
}

}  // namespace fusewright
