#pragma once

// Packs quantised weights as cuda/device/tiled_coded.cuh reads them.

#include "schedule/tiled/coordinates.h"
#include "schedule/tiled/helpers.h"

namespace fusewright {

// Adds the kernels that pack them, and gives a read of the first word of a stage.
Expr packed_stage(const TiledProblem& problem, const TiledSchedule& schedule, const TiledLayout& layout,
                  const TileCoordinates& tile, HelperKernels& helpers);

CodeTable code_table(const TiledProblem& problem, HelperKernels& helpers);

}  // namespace fusewright
