#pragma once

#include "ir/graph.h"

namespace fusewright {

// Stores in a 16-bit float the float32 weights and activations that matmuls and convolutions multiply, and
// the large tables that are looked up. All else stays as it is: arithmetic, sums, statistics, biases, the
// model's inputs and outputs, and any weight that would overflow.
void narrow_products(Graph& graph, DType dtype);

}  // namespace fusewright
