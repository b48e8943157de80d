#pragma once

// Stores in a 16-bit float the float32 weights and activations that matmuls and convolutions multiply, and
// the large tables that are looked up. All else stays as it is: arithmetic, sums, statistics, biases, the
// model's inputs and outputs, and any weight that would overflow.

#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace fusewright {

// Layers that share an operand, and so are narrowed together or not at all.
struct NarrowingUnit {
  std::vector<std::string> layers;
  std::vector<size_t> products;  // Places among the graph's nodes.
  std::vector<ValueId> values;
  std::vector<ValueId> waiting;  // Those of `values` that are stored only to wait for another product.
};

// They hold for this graph until it is next changed.
std::vector<NarrowingUnit> find_narrowing_units(Graph& graph);

void narrow(Graph& graph, std::span<const NarrowingUnit> units, DType dtype);

// Makes the rounding a choice at each run, so that one build can try many choices. The graph gains an input
// that holds, for each unit, 1 to round it or 0.
void simulate_narrowing(Graph& graph, std::span<const NarrowingUnit> units, DType dtype,
                        const std::string& input_name);

}  // namespace fusewright
