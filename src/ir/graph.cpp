#include "ir/graph.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/arithmetic.h"
#include "ir/rewrite.h"
#include "ir/shape.h"

namespace fusewright {

std::string Origin::place() const { return file.empty() ? "" : fmt::format("{}:{}: {}", file, line, code); }

ValueId Graph::add_value(Value value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size()) - 1;
}

Expr Graph::load(ValueId value, Index index) const {
  return fusewright::load(value, values[value].dtype, std::move(index), values[value].range);
}

Expr Graph::offset_of(ValueId value, Index index) const {
  if (const std::optional<Place>& place = values[value].place)
    std::ranges::transform(index, place->start, index.begin(), std::plus());
  return flatten(index, values[owner_of(value)].shape);
}

int64_t Graph::max_bytes(ValueId value) const {
  return max_elements(values[value].shape) * size_of(values[value].dtype);
}

int64_t Graph::max_evaluations(const Node& node) const {
  return max_elements(node.reduced) * (node.kind == NodeKind::kScatter ? 1 : max_elements(shape_of(node)));
}

std::vector<ValueId> operands_of(const Node& node) {
  std::vector<ValueId> operands;
  const auto add = [&](ValueId value) {
    if (std::ranges::find(operands, value) == operands.end()) operands.push_back(value);
  };
  if (node.overwritten) add(*node.overwritten);
  for (const View& view : node.call.operands) add(view.value);
  for (const Expr loaded : find_all(Op::kLoad, node.body)) add(static_cast<ValueId>(loaded->payload));
  return operands;
}

std::vector<bool> fixed_values(const Graph& graph) {
  std::vector<bool> fixed;
  fixed.reserve(graph.values.size());
  for (const Value& value : graph.values) {
    fixed.push_back(value.kind == ValueKind::kWeight || value.kind == ValueKind::kConstant);
  }
  const auto has_symbol = [](Expr expr) { return expr->has_symbol; };
  for (const Node& node : graph.nodes) {
    const bool is_fixed = !node.call.has_effects && std::ranges::none_of(node.body, has_symbol) &&
                          std::ranges::none_of(node.reduced, has_symbol) &&
                          std::ranges::all_of(operands_of(node), [&](ValueId value) { return fixed[value]; });
    for (const ValueId result : node.results) {
      fixed[result] = is_fixed && std::ranges::none_of(graph.values[result].shape, has_symbol);
    }
  }
  return fixed;
}

void merge_origins(std::vector<Origin>& origins, const std::vector<Origin>& more) {
  for (const Origin& origin : more) {
    if (std::ranges::find(origins, origin) == origins.end()) origins.push_back(origin);
  }
}

}  // namespace fusewright
