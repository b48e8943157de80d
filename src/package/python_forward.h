#pragma once

#include <string>

#include "import/pt2/program.h"
#include "plan/plan.h"

namespace fusewright {

// ModelNew's `forward`: it takes the model's own arguments apart, runs the plan, writes back what the model
// changes in place, and nests the results as the model does.
std::string python_forward(const pt2::Program& program, const Plan& plan, bool falls_back);

}  // namespace fusewright
