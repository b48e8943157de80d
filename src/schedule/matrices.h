#pragma once

#include <vector>

#include "passes/target.h"
#include "schedule/program.h"

namespace fusewright {

// Register-tiled CPU schedules for a group that has a matrix form, the most promising first. There are none
// if its masks tie the two factors together.
std::vector<Candidate> matrix_candidates(const Group& group, const Target& target);

}  // namespace fusewright
