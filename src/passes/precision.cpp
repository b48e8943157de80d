#include "passes/precision.h"

#include <algorithm>
#include <cmath>

#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/products.h"
#include "passes/quantise.h"
#include "passes/simplify.h"

namespace fusewright {
namespace {

constexpr int64_t kSmallestNarrowedTable = 1 << 16;

void narrow_weight(Value& weight, DType dtype) {
  const int64_t count = max_elements(weight.shape);
  const auto* wide = reinterpret_cast<const float*>(weight.data.data());
  const auto magnitude = [](float value) { return std::isfinite(value) ? std::abs(value) : 0; };
  if (count == 0 || std::isinf(round_to(dtype, std::ranges::max(std::span(wide, count), {}, magnitude))))
    return;
  std::string narrow(count * size_of(dtype), '\0');
  for (int64_t index = 0; index < count; ++index) write_double(dtype, narrow.data(), index, wide[index]);
  weight.data = std::move(narrow);
  weight.dtype = dtype;
}

// Where two products meet, as a block's last convolution and its shortcut do, the earlier must be stored.
// This gives the elementwise work on each such one.
std::vector<ValueId> values_that_wait(const Graph& graph) {
  const std::vector<bool> fixed = fixed_values(graph);
  std::vector<const Node*> products(graph.values.size());
  std::vector<ValueId> waiting;
  for (const Node& node : graph.nodes) {
    if (node.kind == NodeKind::kReduce && node.factor_type) products[node.results[0]] = &node;
    std::vector<ValueId> operands = operands_of(node);
    std::erase_if(operands, [&](ValueId operand) { return fixed[operand]; });
    const auto follows = [&](ValueId operand) {
      return products[operand] != nullptr && graph.values[operand].shape == graph.shape_of(node);
    };
    if (node.kind != NodeKind::kMap || operands.empty() || !std::ranges::all_of(operands, follows)) continue;
    const auto [first, last] =
        std::ranges::minmax(operands, {}, [&](ValueId operand) { return products[operand]; });
    if (products[first] == products[last]) products[node.results[0]] = products[first];
    if (products[first] != products[last] && products[first]->results[0] != first) waiting.push_back(first);
  }
  return waiting;
}

}  // namespace

void narrow_products(Graph& graph, DType dtype) {
  remove_dead_nodes(graph);
  std::vector<bool> is_chosen(graph.values.size());
  for (const Product& product : find_products(graph)) {
    is_chosen[product.operand(0)] = is_chosen[product.operand(1)] = true;
    std::optional<DType>& factor_type = graph.nodes[product.node].factor_type;
    if (factor_type.value_or(DType::kF32) == DType::kF32) factor_type = dtype;
  }
  for (const Node& node : graph.nodes) {
    const Expr loaded = node.kind == NodeKind::kMap ? node.body[0] : Expr(0);
    if (loaded.is(Op::kLoad) && graph.values[loaded->payload].kind == ValueKind::kWeight &&
        max_elements(graph.values[loaded->payload].shape) >= kSmallestNarrowedTable &&
        std::ranges::any_of(loaded->operands, [](Expr subscript) { return subscript->reads_memory; })) {
      is_chosen[loaded->payload] = true;
    }
  }
  // An activation that becomes codes may also be needed as it is, such as by a residual sum.
  for (const Node& node : graph.nodes) {
    if (node.origins.empty() || node.origins.back().op != kQuantiseOrigin) continue;
    for (const ValueId operand : operands_of(node))
      is_chosen[operand] = is_chosen[operand] || graph.values[operand].kind == ValueKind::kComputed;
  }
  for (const ValueId value : values_that_wait(graph))
    is_chosen[value] = graph.values[value].stays_stored = true;
  for (const GraphOutput& output : graph.outputs) is_chosen[output.value] = false;

  // Rounding keeps numbers in order, so what is only searched for a narrow maximum may be narrow itself.
  const auto is_maximum = [](const Node& node) {
    return node.kind == NodeKind::kReduce && node.monoid == simple_monoid(Op::kMax, DType::kF32);
  };
  std::vector<int> readers(graph.values.size());
  for (const GraphOutput& output : graph.outputs) ++readers[output.value];
  for (const Node& node : graph.nodes) {
    for (const ValueId operand : operands_of(node)) ++readers[operand];
  }
  for (const Node& node : graph.nodes) {
    if (!is_maximum(node) || !is_chosen[node.results[0]]) continue;
    const Expr body = node.body[0];
    const Expr element =
        body.is(Op::kSelect) && body[2].is(Op::kConstant) && !body[0]->reads_memory ? body[1] : body;
    if (element.is(Op::kLoad) && readers[element->payload] == 1) is_chosen[element->payload] = true;
  }

  const std::vector<const Node*> producers = producers_of_values(graph);
  for (size_t id = 0; id < graph.values.size(); ++id) {
    Value& value = graph.values[id];
    if (!is_chosen[id] || value.dtype != DType::kF32) continue;
    if (value.kind == ValueKind::kWeight) narrow_weight(value, dtype);
    if (producers[id] != nullptr && (producers[id]->kind == NodeKind::kMap || is_maximum(*producers[id])))
      value.dtype = dtype;
  }
  Rewriter retype([&](Expr expr, const Index& index) {
    return expr.is(Op::kLoad) ? graph.load(static_cast<ValueId>(expr->payload), index) : Expr();
  });
  for (Node& node : graph.nodes) node.body = retype(node.body);
}

}  // namespace fusewright
