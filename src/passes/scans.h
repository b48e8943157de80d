#pragma once

#include "ir/graph.h"

namespace fusewright {

// Gives a scan the shape of the one map that reads it, where that map reverses it or moves it along, as a
// reversed or exclusive cumsum does. The two then fuse.
void align_scans(Graph& graph);

// Runs float32 sums and products in float64, as PyTorch does on a CPU, where a scan is one long chain.
void widen_scans(Graph& graph);

}  // namespace fusewright
