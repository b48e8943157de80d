#pragma once

#include "judge/court.h"
#include "judge/trials.h"

namespace fusewright {

// Times the candidate, eager and `torch.compile` in turns, each call on inputs that nobody has seen, and
// checks a secret share of the candidate's answers. Gives a case's "benchmark" entry, or throws a Failure.
Json run_benchmark(Court& court, Trials& trials, DeviceQueue::Turn& turn);

// The GPU activities of a call, with the share of their time that is not a library's.
Json launches_of(const Json& timing);

}  // namespace fusewright
