#pragma once

#include "ir/graph.h"
#include "passes/target.h"
#include "passes/tiled_form.h"

namespace fusewright {

// Substitutes each Map into the nodes that read it, unless storing it is estimated to be quicker than
// computing it again. Unpacked weights are never stored.
void inline_maps(Graph& graph, const Target& target, const TiledFinder& find_tiled = {});

// Whether the node's result is much larger than the weights or inputs that it is unpacked from.
bool widens_its_operands(const Graph& graph, const Node& node);

}  // namespace fusewright
