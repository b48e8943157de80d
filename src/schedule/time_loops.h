#pragma once

#include <optional>
#include <string>

#include "ir/recurrence.h"
#include "passes/target.h"

namespace fusewright {

// Rows do not affect each other, so `rows` of them go through all the steps together, on one core or one
// cluster. A cluster's blocks share out the units, and `parts` threads share each unit's sums.
struct LoopSchedule {
  int rows = 1;
  int cluster = 1;
  int threads = 0;
  int parts = 1;
  bool resident = false;  // The weights stay in registers, or on a CPU in its cache.
};

LoopSchedule loop_schedule(const Recurrence& recurrence, const Target& target);
std::string describe(const LoopSchedule& schedule);

// Nothing if the target has none.
std::optional<LoopKernels> loop_kernels(const Target& target);

}  // namespace fusewright
