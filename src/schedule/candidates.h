#pragma once

#include <vector>

#include "passes/target.h"
#include "schedule/program.h"

namespace fusewright {

// The ways to compute a group that are worth timing, the most promising first.
std::vector<Candidate> candidates_for(const Group& group, const Target& target);

// One element at a time, with nothing shared between threads: slow, and always right.
Candidate plain_candidate(const Group& group, const Target& target);

// The group with its product's factors rounded as the tensor cores take them.
Group with_rounded_factors(Group group);

// The group with its float arithmetic and results in float64, and no rounding on the way.
Group in_float64(Group group);

}  // namespace fusewright
