#include "passes/precision.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "ir/arithmetic.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/products.h"
#include "passes/quantise.h"
#include "passes/simplify.h"

namespace fusewright {
namespace {

constexpr int64_t kSmallestNarrowedTable = 1 << 16;

bool would_overflow(const Value& weight, DType dtype) {
  const std::span wide(reinterpret_cast<const float*>(weight.data.data()), max_elements(weight.shape));
  return std::ranges::any_of(wide, [&](float value) {
    return std::abs(value) > 1e4F && std::isfinite(value) && std::isinf(round_to(dtype, value));
  });
}

void narrow_weight(Value& weight, DType dtype) {
  const int64_t count = max_elements(weight.shape);
  if (count == 0 || would_overflow(weight, dtype)) return;
  const auto* wide = reinterpret_cast<const float*>(weight.data.data());
  std::string narrow(count * size_of(dtype), '\0');
  for (int64_t index = 0; index < count; ++index) write_double(dtype, narrow.data(), index, wide[index]);
  weight.data = std::move(narrow);
  weight.dtype = dtype;
}

// Where two products meet, as a block's last convolution and its shortcut do, the earlier must be stored.
// This gives the elementwise work on each such one, and that product.
std::map<ValueId, const Node*> values_that_wait(const Graph& graph) {
  const std::vector<bool> fixed = fixed_values(graph);
  std::vector<const Node*> products(graph.values.size());
  std::map<ValueId, const Node*> waiting;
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
    if (products[first] != products[last] && products[first]->results[0] != first)
      waiting[first] = products[first];
  }
  return waiting;
}

bool is_maximum(const Node& node) {
  return node.kind == NodeKind::kReduce && node.monoid == simple_monoid(Op::kMax, DType::kF32);
}

// The values to narrow, as sets that go together.
class ChosenValues {
 public:
  explicit ChosenValues(const Graph& graph) : leaders_(graph.values.size(), kUnchosen) {}

  bool has(ValueId value) const { return leaders_[value] != kUnchosen; }

  ValueId leader_of(ValueId value) {
    if (!has(value)) leaders_[value] = value;
    while (leaders_[value] != value) value = leaders_[value] = leaders_[leaders_[value]];
    return value;
  }

  void join(ValueId value, ValueId other) {
    const ValueId leader = leader_of(other);
    leaders_[leader_of(value)] = leader;
  }

 private:
  static constexpr ValueId kUnchosen = -1;

  std::vector<ValueId> leaders_;
};

void choose_tables(const Graph& graph, ChosenValues& chosen) {
  for (const Node& node : graph.nodes) {
    const Expr loaded = node.kind == NodeKind::kMap ? node.body[0] : Expr(0);
    if (loaded.is(Op::kLoad) && graph.values[loaded->payload].kind == ValueKind::kWeight &&
        max_elements(graph.values[loaded->payload].shape) >= kSmallestNarrowedTable &&
        std::ranges::any_of(loaded->operands, [](Expr subscript) { return subscript->reads_memory; })) {
      chosen.leader_of(static_cast<ValueId>(loaded->payload));
    }
  }
}

// An activation that becomes codes may also be needed as it is, such as by a residual sum.
void choose_sources_of_codes(const Graph& graph, ChosenValues& chosen) {
  for (const Node& node : graph.nodes) {
    if (node.origins.empty() || node.origins.back().op != kQuantiseOrigin) continue;
    for (const ValueId operand : operands_of(node)) {
      if (graph.values[operand].kind == ValueKind::kComputed) chosen.leader_of(operand);
    }
  }
}

bool is_output(const Graph& graph, ValueId value) {
  return std::ranges::count(graph.outputs, value, &GraphOutput::value) > 0;
}

// Rounding keeps numbers in order, so what is only searched for a narrow maximum may be narrow itself.
void choose_pooled(const Graph& graph, ChosenValues& chosen) {
  std::vector<int> readers(graph.values.size());
  for (const GraphOutput& output : graph.outputs) ++readers[output.value];
  for (const Node& node : graph.nodes) {
    for (const ValueId operand : operands_of(node)) ++readers[operand];
  }
  for (const Node& node : graph.nodes) {
    if (!is_maximum(node) || !chosen.has(node.results[0]) || is_output(graph, node.results[0])) continue;
    const Expr body = node.body[0];
    const Expr element =
        body.is(Op::kSelect) && body[2].is(Op::kConstant) && !body[0]->reads_memory ? body[1] : body;
    if (element.is(Op::kLoad) && readers[element->payload] == 1)
      chosen.join(static_cast<ValueId>(element->payload), node.results[0]);
  }
}

// Makes each load of a key a load of its value, in that value's present type.
void reload(Graph& graph, const std::map<int64_t, ValueId>& values) {
  Rewriter rewrite([&](Expr expr, const Index& index) {
    const auto found = expr.is(Op::kLoad) ? values.find(expr->payload) : values.end();
    return found != values.end() ? graph.load(found->second, index) : Expr();
  });
  for (Node& node : graph.nodes) node.body = rewrite(node.body);
}

}  // namespace

std::vector<NarrowingUnit> find_narrowing_units(Graph& graph) {
  remove_dead_nodes(graph);
  const std::vector<Product> products = find_products(graph);
  const std::map<ValueId, const Node*> waiting = values_that_wait(graph);
  ChosenValues chosen(graph);
  std::map<const Node*, ValueId> operand_of;
  for (const Product& product : products) {
    chosen.join(product.operand(0), product.operand(1));
    operand_of[&graph.nodes[product.node]] = product.operand(0);
  }
  for (const auto& [value, product] : waiting)
    chosen.join(value, operand_of.contains(product) ? operand_of[product] : value);
  choose_tables(graph, chosen);
  choose_sources_of_codes(graph, chosen);
  choose_pooled(graph, chosen);

  std::vector<NarrowingUnit> units;
  std::map<ValueId, size_t> places;
  const auto unit_of = [&](ValueId value) -> NarrowingUnit& {
    const auto [found, is_new] = places.emplace(chosen.leader_of(value), units.size());
    return is_new ? units.emplace_back() : units[found->second];
  };
  for (const Product& product : products) {
    NarrowingUnit& unit = unit_of(product.operand(0));
    unit.products.push_back(product.node);
    unit.layers.push_back(layer_name(graph, graph.nodes[product.node]));
  }
  for (ValueId value = 0; value < std::ssize(graph.values); ++value) {
    if (!chosen.has(value)) continue;
    NarrowingUnit& unit = unit_of(value);
    if (unit.layers.empty()) unit.layers.push_back(graph.values[value].name);
    if (waiting.contains(value)) unit.waiting.push_back(value);
    if (graph.values[value].dtype == DType::kF32) unit.values.push_back(value);
  }
  return units;
}

void narrow(Graph& graph, std::span<const NarrowingUnit> units, DType dtype) {
  const std::vector<const Node*> producers = producers_of_values(graph);
  std::map<int64_t, ValueId> narrowed;
  for (const NarrowingUnit& unit : units) {
    for (const size_t product : unit.products) {
      std::optional<DType>& factor_type = graph.nodes[product].factor_type;
      if (factor_type.value_or(DType::kF32) == DType::kF32) factor_type = dtype;
    }
    for (const ValueId id : unit.waiting) graph.values[id].stays_stored = true;
    for (const ValueId id : unit.values) {
      if (is_output(graph, id)) continue;
      Value& value = graph.values[narrowed[id] = id];
      if (value.kind == ValueKind::kWeight) narrow_weight(value, dtype);
      if (producers[id] != nullptr && (producers[id]->kind == NodeKind::kMap || is_maximum(*producers[id])))
        value.dtype = dtype;
    }
  }
  reload(graph, narrowed);
}

void simulate_narrowing(Graph& graph, std::span<const NarrowingUnit> units, DType dtype,
                        const std::string& input_name) {
  const ValueId choices = graph.add_value({input_name, ValueKind::kInput, DType::kF32, {std::ssize(units)}});
  std::map<int64_t, ValueId> rounded;
  std::vector<Node> added;
  for (int64_t each = 0; each < std::ssize(units); ++each) {
    for (const ValueId id : units[each].values) {
      const Shape shape = graph.values[id].shape;
      const Expr element = graph.load(id, axes_over(shape));
      rounded[id] =
          graph.add_value({.name = graph.values[id].name + ".rounded", .dtype = DType::kF32, .shape = shape});
      added.push_back({.results = {rounded[id]},
                       .body = {select(less(0, graph.load(choices, {each})), cast(element, dtype), element)},
                       .origins = {{"round", units[each].layers[0]}}});
    }
  }
  reload(graph, rounded);
  add_nodes_before_readers(graph, std::move(added));
}

}  // namespace fusewright
