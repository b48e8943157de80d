#pragma once

// The matmuls and convolutions of a graph as it was imported, which are what an engine's precision applies
// to.

#include <array>
#include <vector>

#include "ir/graph.h"

namespace fusewright {

// A Reduce that sums the product of two loads, each perhaps masked to zero.
struct Product {
  size_t node;
  std::array<Expr, 2> loads;

  ValueId operand(size_t side) const { return static_cast<ValueId>(loads[side]->payload); }
};

// First makes each of them read straight through Maps that only move elements.
std::vector<Product> find_products(Graph& graph);

// A bit for each of a Reduce's own axes.
uint64_t reduced_axes(const Graph& graph, const Node& node);

// The length of the runs of an axis over which a factor is constant, as an input is over a group's filters.
Expr constant_run(Expr factor, Expr along);

// For each value, the node that makes it, or null.
std::vector<const Node*> producers_of_values(const Graph& graph);

// A Map's element at the subscripts of a load of it.
Expr element_at(const Graph& graph, const Node& map, Expr load);

// What reports call the node: its layer, or else its result.
std::string layer_name(const Graph& graph, const Node& node);

// Puts new nodes in front of those that first read them.
void add_nodes_before_readers(Graph& graph, std::vector<Node> added);

}  // namespace fusewright
