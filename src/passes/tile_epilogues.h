#pragma once

#include <vector>

#include "passes/fusion.h"

namespace fusewright {

// Joins a tiled product with the only kernel that reads its result, if each row of that kernel reads one
// small box of it: pooling, a gate, or a softmax or any other reduction over channels. The result then need
// never be stored. Then joins each reduction that passes/summaries.h chose with the kernel that makes its
// operand.
void join_tile_epilogues(const Graph& graph, std::vector<Region>& regions);

}  // namespace fusewright
