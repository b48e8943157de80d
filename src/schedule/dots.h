#pragma once

#include <vector>

#include "passes/target.h"
#include "schedule/program.h"

namespace fusewright {

// Triton's schedules for a group that has a matrix form, the most promising first.
std::vector<Candidate> dot_candidates(const Group& group, const Target& target);

}  // namespace fusewright
