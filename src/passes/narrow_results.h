#pragma once

// A 16-bit convolution sums in float32, and a Map narrows the sums. Inlined into another kernel, that Map
// would leave the sums to be stored, at twice the size.

#include <vector>

#include "ir/graph.h"

namespace fusewright {

// For each value, whether it is a 16-bit Map that can run in a convolution's kernel and is needed outside it.
std::vector<bool> narrow_results(const Graph& graph);

}  // namespace fusewright
