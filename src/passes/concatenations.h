#pragma once

// A concatenation costs nothing if the kernels that make its parts store them straight into it. Each part
// then gets a `Value::place`, and the concatenation no kernel.

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace fusewright {

struct Concatenation {
  int dimension;
  std::vector<ValueId> parts;
  std::vector<int64_t> starts;
};

std::optional<Concatenation> as_concatenation(const Graph& graph, const Node& node);

// Before inlining: keeps those stored whose parts mostly come from kernels that store them anyway. A part
// that must keep memory of its own, as an input must, is copied first.
void keep_concatenations(Graph& graph);

// After the last pass that moves anything. A concatenation of some neighbouring parts of a later one is a box
// within that.
void place_concatenations(Graph& graph);

}  // namespace fusewright
