#pragma once

#include <optional>
#include <string>
#include <vector>

#include "judge/evaluation.h"
#include "pipeline/generate.h"

namespace fusewright {

struct Suite {
  std::vector<Path> places;  // Problem files, and folders of them.
  Path output;
  std::optional<Path> solutions;  // Without them, a module is generated for each problem.
  GenerateOptions generating;     // The paths, the GPU, the mode and the seed are not taken from these.
  bool resume = false;
  int jobs = 1;  // How many problems are under way at once.
  JudgingOptions options;
};

// Writes each problem's result into `output` as it is known, and at the end suite.json, suite.txt and
// fast_p.svg. Gives what suite.json holds.
Json run_suite(const Suite& suite, Progress& progress);

}  // namespace fusewright
