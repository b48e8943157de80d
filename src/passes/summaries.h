#pragma once

// A reduction over many of a product's tiles need not read the product again. Each block reduces its own
// tile, and a small kernel merges those summaries. This chooses the reductions; passes/tile_epilogues.h joins
// them.

#include "passes/target.h"
#include "passes/tiled_form.h"

namespace fusewright {

// Sets Node::summarises_tiles on moments, and on any plain reduction that is its product's only reader.
void choose_summaries(Graph& graph, const Target& target, const TiledFinder& find_tiled);

// After inlining. Where a convolution takes less time than storing and reading its result, it is run once for
// the moments and once more for what is normalised by them.
void repeat_cheap_products(Graph& graph, const Target& target, const TiledFinder& find_tiled);

}  // namespace fusewright
