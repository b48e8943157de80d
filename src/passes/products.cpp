#include "passes/products.h"

#include <map>

#include "ir/arithmetic.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "ir/shape.h"

namespace fusewright {
namespace {

Expr unmasked(Expr expr) {
  while (expr.is(Op::kSelect) && (expr[1].is_constant(0) || expr[2].is_constant(0)))
    expr = expr[expr[1].is_constant(0) ? 2 : 1];
  return expr;
}

std::optional<std::array<Expr, 2>> factor_loads(const Node& node) {
  if (node.kind != NodeKind::kReduce || node.monoid != simple_monoid(Op::kAdd, DType::kF32))
    return std::nullopt;
  const Expr product = unmasked(node.body[0]);
  if (!product.is(Op::kMul)) return std::nullopt;
  const std::array loads = {unmasked(product[0]), unmasked(product[1])};
  const bool are_two = loads[0].is(Op::kLoad) && loads[1].is(Op::kLoad) && loads[0] != loads[1];
  return are_two ? std::optional(loads) : std::nullopt;
}

}  // namespace

std::vector<const Node*> producers_of_values(const Graph& graph) {
  std::vector<const Node*> producers(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId result : node.results) producers[result] = &node;
  }
  return producers;
}

Expr element_at(const Graph& graph, const Node& map, Expr load) {
  return substitute(map.body[0], axes_over(graph.shape_of(map)), load->operands);
}

uint64_t reduced_axes(const Graph& graph, const Node& node) {
  return ~uint64_t{0} << graph.shape_of(node).size();
}

Expr constant_run(Expr factor, Expr along) {
  if (!factor.depends_on(along)) return along == 0 ? 1 : along[0];
  for (const Expr quotient : find_all(Op::kFloorDiv, {&factor, 1})) {
    if (quotient[0] == along && divide_exactly(along[0], quotient[1]) &&
        !substitute(factor, quotient, 0).depends_on(along))
      return quotient[1];
  }
  return 1;
}

std::vector<Product> find_products(Graph& graph) {
  const std::vector<const Node*> producers = producers_of_values(graph);
  const auto source_of = [&](Expr loaded) {
    for (const Node* map = nullptr; (map = producers[loaded->payload]) != nullptr;) {
      const bool only_moves =
          map->kind == NodeKind::kMap && map->body[0].is(Op::kLoad) && map->body[0]->stored == loaded->stored;
      if (!only_moves) break;
      loaded = element_at(graph, *map, loaded);
    }
    return loaded;
  };
  std::vector<Product> products;
  for (size_t each = 0; each < graph.nodes.size(); ++each) {
    Node& node = graph.nodes[each];
    const auto loads = factor_loads(node);
    if (!loads) continue;
    const std::array sources = {source_of((*loads)[0]), source_of((*loads)[1])};
    node.body = Rewriter().replace(*loads, sources)(node.body);
    products.push_back({each, sources});
  }
  return products;
}

std::string layer_name(const Graph& graph, const Node& node) {
  return node.origins.empty() || node.origins.back().layer.empty() ? graph.values[node.results[0]].name
                                                                   : node.origins.back().layer;
}

void add_nodes_before_readers(Graph& graph, std::vector<Node> added) {
  std::map<ValueId, Node> waiting;
  for (Node& node : added) {
    const ValueId result = node.results[0];
    waiting[result] = std::move(node);
  }
  std::vector<Node> nodes;
  for (Node& node : graph.nodes) {
    for (const ValueId operand : operands_of(node)) {
      if (auto entry = waiting.extract(operand)) nodes.push_back(std::move(entry.mapped()));
    }
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace fusewright
