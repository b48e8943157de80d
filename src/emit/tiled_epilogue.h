#pragma once

#include "emit/kernel.h"

namespace fusewright {

// Prints the body of a tiled kernel's `finish`, around cuda/device/tiled_epilogues.cuh. The last of the
// context's slots stands for the sums in shared memory.
void write_tiled_epilogue(CodeWriter& code, const KernelContext& context, const TiledProgram& program);

}  // namespace fusewright
