#pragma once

#include <vector>

#include "schedule/tiled/layout.h"

namespace fusewright {

// The share of the sectors that a box's stores touch which they fill.
double store_efficiency(const TiledProblem& problem, const std::vector<int>& box);

// Whether results may be stored straight from registers, where a warp has eight neighbouring rows at a time.
bool warps_store_whole_sectors(const TiledProblem& problem, const TiledSchedule& schedule);

// The box that covers the problem with the least waste in tiles of `rows`, or an empty one if none fits.
std::vector<int> best_box(const TiledProblem& problem, int rows, bool in_patches);

}  // namespace fusewright
