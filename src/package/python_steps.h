#pragma once

#include <string>

#include "package/plan_cases.h"

namespace fusewright {

// The functions `prepare` and `run`, which take a plan's steps in straight-line Python, and the `PROGRAM`
// that describes their arguments to python/fusewright/_module/program.py.
struct ProgramFacts {
  std::string name;
  std::map<std::string, bool> training;
};

std::string python_program(const Plan& plan, const std::vector<PlanCase>& cases, const ProgramFacts& facts);

// Of the NVIDIA GPUs that a plan's CUDA kernels run on.
int oldest_capability(const Plan& plan);

}  // namespace fusewright
