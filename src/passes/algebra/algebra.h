#pragma once

// Rearranges the arithmetic around matmuls and convolutions, where that saves work and keeps the precision
// promise. It works on the graph as it was imported, and docs/generating.md lists the rewrites.

#include <string>
#include <vector>

#include "ir/graph.h"
#include "passes/target.h"

namespace fusewright {

struct AlgebraicRewrite {
  Origin product;  // The matmul or convolution.
  std::string description;
  double saved_steps = 0;  // Multiply-adds at each call.
  bool collapses = false;  // It saves some, and all the rewrites together save most of the model's.
};

// No rewrite adds a value of over `most_bytes`, unless it depends on weights alone.
std::vector<AlgebraicRewrite> apply_algebra(Graph& graph, const Target& target, int64_t most_bytes);

}  // namespace fusewright
