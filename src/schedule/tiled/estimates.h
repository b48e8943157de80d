#pragma once

#include "passes/target.h"
#include "schedule/tiled/layout.h"

namespace fusewright {

// How many blocks, at most, the depth is shared out between and the result is covered by.
int64_t tile_count(const TiledProblem& problem, const TiledSchedule& schedule);

// In microseconds, with the kernels around it. Only good enough to say what is worth timing.
double estimated_time(const TiledProblem& problem, const TiledSchedule& schedule, const TiledLayout& layout,
                      const Target& target);

}  // namespace fusewright
