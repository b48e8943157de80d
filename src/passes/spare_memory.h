#pragma once

#include <vector>

#include "passes/fusion.h"

namespace fusewright {

// Tells each tiled product with weights how much scratch memory it can take before the model holds more than
// `peak_bytes`, inputs and weights aside. Those that one kernel serves are all told the least of theirs. A
// model's only matmul is told nothing: it is a part of something larger, which sets the peak.
void share_out_spare_memory(const Graph& graph, std::vector<Region>& regions, int64_t peak_bytes);

}  // namespace fusewright
