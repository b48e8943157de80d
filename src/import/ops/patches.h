#pragma once

#include "import/ops/builder.h"

namespace fusewright {

// Where the model writes back to a tensor only a few patches of it, as to a KV cache, makes those Scatters
// that visit the patches alone. As Maps they would rewrite the whole tensor.
void scatter_written_patches(Graph& graph, const std::map<ValueId, Patch>& patches);

}  // namespace fusewright
