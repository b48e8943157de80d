#pragma once

#include <vector>

#include "passes/target.h"
#include "schedule/program.h"

namespace fusewright {

// Triton's schedules for a contraction with quantised weights, the most promising first. The codes are packed
// once, so that one tile of words gives tl.dot its first operand for several tiles of the depth.
std::vector<Candidate> coded_dot_candidates(const Group& group, const Target& target);

}  // namespace fusewright
