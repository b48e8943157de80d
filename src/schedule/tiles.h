#pragma once

#include <string>
#include <vector>

#include "passes/target.h"
#include "schedule/program.h"

namespace fusewright {

// Tile shapes for Triton, the most promising first. There is always one.
std::vector<TileProgram> tile_programs(const Sweeps& sweeps, const std::vector<Slot>& slots,
                                       const Target& target);

std::string describe(const TileProgram& program);

}  // namespace fusewright
