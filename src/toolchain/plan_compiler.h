#pragma once

#include <functional>
#include <string>
#include <vector>

#include "plan/plan.h"

namespace fusewright {

// Gives one binary per kernel of a plan, as runtime/executor.h takes them. Safe to call from several threads.
using PlanCompiler = std::function<std::vector<std::string>(const Plan&)>;

PlanCompiler cpu_plan_compiler();
PlanCompiler cuda_plan_compiler(const std::string& nvrtc_path);

}  // namespace fusewright
