#pragma once

#include <vector>

#include "plan/plan.h"

namespace fusewright {

// Steps that take the place of a plan's own when no symbol is above its limit.
struct PlanCase {
  std::vector<int64_t> limits;
  std::vector<Step> run;
  std::vector<PlanOutput> outputs;
};

// Adds the buffers, kernels and preparation of the same model's plan for narrower sizes. Inputs, weights and
// whatever both prepare alike are shared.
PlanCase add_case(Plan& plan, const Plan& narrow);

}  // namespace fusewright
