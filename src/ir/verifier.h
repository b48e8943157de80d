#pragma once

#include <string_view>

#include "ir/graph.h"

namespace fusewright {

// Throws an internal error that names `stage` and the first rule that the graph breaks.
void verify(const Graph& graph, std::string_view stage);

}  // namespace fusewright
