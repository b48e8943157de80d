#pragma once

#include "plan/plan.h"
#include "schedule/time_loops.h"

namespace fusewright {

// Adds the kernel of a recurrent layer's time loop to the plan, unless an equal one is there. `buffers` are
// those of the node's operands and then of its results.
Step add_loop_kernel(Plan& plan, const Graph& graph, const Node& node, const LoopSchedule& schedule,
                     const std::vector<int>& buffers);

}  // namespace fusewright
