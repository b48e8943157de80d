#pragma once

#include "ir/graph.h"
#include "passes/tiled_form.h"

namespace fusewright {

// A gate such as SwiGLU combines two columns that share a left factor: of two matmuls, or of one's two
// halves. This makes them neighbours in a single product, so that the gate can be its epilogue and neither is
// stored. See passes/tile_epilogues.h.
void pair_gated_products(Graph& graph, const TiledFinder& find_tiled);

}  // namespace fusewright
