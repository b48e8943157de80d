#pragma once

#include <functional>

#include "ir/graph.h"
#include "passes/target.h"

namespace fusewright {

// Makes two reductions of each one that has too few results to fill the machine: one over parts of its
// length, and one over the parts. A scan with too few rows is cut into parts likewise.
void split_reductions(Graph& graph, const Target& target,
                      const std::function<bool(const Node&)>& stays_whole);

}  // namespace fusewright
