#pragma once

#include "passes/target.h"
#include "schedule/program.h"

namespace fusewright {

// The tiled kernel of a schedule, with those that lay out its operands and add up its parts.
Candidate tiled_candidate(const TiledProblem& problem, const TiledSchedule& schedule, const Target& target);

// The same for scaled operands, followed by a kernel in TF32 that does all the work again if any sum is in
// doubt.
Candidate scaled_candidate(const TiledProblem& problem, const TiledSchedule& schedule,
                           const TiledProblem& in_tf32, const TiledSchedule& fallback, const Target& target);

}  // namespace fusewright
