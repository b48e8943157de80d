#pragma once

#include <vector>

#include "passes/target.h"
#include "schedule/program.h"

namespace fusewright {

// Tiled schedules for a group's product, the most promising first. If the group has an epilogue over cells,
// only those whose tiles hold whole cells.
std::vector<std::pair<double, Candidate>> tiled_candidates(const Group& group, const Target& target);

}  // namespace fusewright
