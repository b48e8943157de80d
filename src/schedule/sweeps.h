#pragma once

#include <string>
#include <vector>

#include "passes/target.h"
#include "schedule/program.h"

namespace fusewright {

// Schedules for maps and reductions, the most promising first. There is always one.
std::vector<SweepProgram> sweep_programs(const Sweeps& sweeps, const std::vector<Slot>& slots,
                                         const Target& target);

// One element at a time, with nothing shared between threads.
SweepProgram plain_program(const Sweeps& sweeps, const Target& target);

// How much of a GPU's bandwidth its blocks can draw, if they are few.
double share_of_bandwidth(const SweepProgram& program, const Target& target);

std::string describe(const SweepProgram& program);

}  // namespace fusewright
