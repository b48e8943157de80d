#pragma once

#include <string>

#include "import/pt2/program.h"
#include "package/plan_cases.h"

namespace fusewright {

struct ModuleFacts {
  std::string tuned_on;
  std::string weights_file;  // Its name beside the module, for a program that comes without its source.
  std::vector<PlanCase> cases;
  bool falls_back = false;        // To the model's own forward, outside the range of sizes.
  std::string library_precision;  // "ieee" or "tf32" for its PyTorch calls; else the process's settings hold.
};

// One Python file with a ModelNew that stands in for the program's model. It needs PyTorch alone.
std::string python_module(const pt2::Program& program, const Plan& plan, const ModuleFacts& facts);

}  // namespace fusewright
