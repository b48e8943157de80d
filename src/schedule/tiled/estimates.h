#pragma once

#include "passes/target.h"
#include "schedule/tiled/layout.h"

namespace fusewright {

inline constexpr int kRegistersOfProcessor = 65536;

// For a thread that multiplies.
int sum_registers(const TiledProblem& problem, const TiledSchedule& schedule);

// How many elements a thread that computes an operand has registers to load at once.
int values_in_flight(const TiledProblem& problem, const TiledSchedule& schedule);

// How many blocks, at most, the depth is shared out between and the result is covered by.
int64_t tile_count(const TiledProblem& problem, const TiledSchedule& schedule);

// In microseconds, with the kernels around it. Only good enough to say what is worth timing.
double estimated_time(const TiledProblem& problem, const TiledSchedule& schedule, const TiledLayout& layout,
                      const Target& target);

}  // namespace fusewright
