#pragma once

#include "ir/attention.h"
#include "passes/group.h"

namespace fusewright {

// Replaces each matmul whose left factor is a softmax of some elementwise function of another matmul with one
// Attention node. Either may be a call of PyTorch's own. Nothing else may need the scores, and
// ir/attention.h has the limits on sizes.
//
// The weights are rounded before they are normalised rather than after. If `keeps_roundings`, that is allowed
// only where the model holds them in 16 bits with no cast of its own, and float32 is left alone.
void find_attention(Graph& graph, bool keeps_roundings);

// The node as one reduction and one store, for what looks at any group's expressions.
Sweeps sweeps_of_attention(const Node& node);
Attention attention_of(const Group& group);

}  // namespace fusewright
