#pragma once

#include "emit/kernel.h"

namespace fusewright {

// The body of the function with which threads fill a stage with a copied or computed operand. See
// fill_computed_operands() in cuda/device/tiled.cuh. `zeros` is where a chunk of them goes, if not negative.
void write_tiled_operand(CodeWriter& code, const KernelContext& context, const TiledProgram& program,
                         const TileOperand& operand, int zeros);

}  // namespace fusewright
