#pragma once

#include "passes/target.h"
#include "schedule/program.h"

namespace fusewright {

// The tiled kernel of a schedule, with those that lay out its operands and add up its parts.
Candidate tiled_candidate(const TiledProblem& problem, const TiledSchedule& schedule, const Target& target);

}  // namespace fusewright
