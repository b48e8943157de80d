#pragma once

#include "ir/graph.h"

namespace fusewright {

// Puts each Scatter that overwrites a value into that value's memory, which may be the caller's own tensor.
// If the old contents are needed afterwards, it gets a copy's memory instead. This must come after the last
// pass that moves a read.
void place_overwrites(Graph& graph);

}  // namespace fusewright
