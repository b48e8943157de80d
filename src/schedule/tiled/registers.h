#pragma once

// How the registers of a tiled product's block are shared out. Each count is for one thread.

#include "schedule/tiled/layout.h"

namespace fusewright {

inline constexpr int kRegistersOfProcessor = 65536;

// For a thread that multiplies.
int sum_registers(const TiledProblem& problem, const TiledSchedule& schedule);

// How many elements a thread that computes an operand has registers to load at once.
int values_in_flight(const TiledProblem& problem, const TiledSchedule& schedule);

// In a specialised block, all threads start even. Those that load then give some up to those that multiply.
int even_registers(const TiledSchedule& schedule);
int loader_registers(const TiledSchedule& schedule);
int multiplier_registers(const TiledSchedule& schedule);

}  // namespace fusewright
