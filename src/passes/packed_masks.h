#pragma once

#include <vector>

#include "ir/attention.h"

namespace fusewright {

// The attention's score, with each condition that loads something for every key read from a tensor of bits
// instead. The nodes that make those go into `added`. Like any others, they are shared between layers, and
// run only once if they depend on weights alone.
Expr with_packed_masks(Graph& graph, const Attention& attention, std::vector<Node>& added);

}  // namespace fusewright
