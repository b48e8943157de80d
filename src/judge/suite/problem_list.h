#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace fusewright {

struct SuiteProblem {
  Path file;
  std::string level;  // The name of its folder, such as "level1".

  // "level1/19_ReLU": the same on any machine.
  std::string id() const { return level + "/" + file.stem().string(); }
};

// The files named, and those under the folders named that define a Model, in the order of their numbers.
std::vector<SuiteProblem> find_problems(const std::vector<Path>& places);

// SOLUTIONS/level1/19_ReLU.py, SOLUTIONS/19_ReLU.py, either as .cu, or the name that KernelBench's runs use.
std::optional<Path> find_solution(const SuiteProblem& problem, const Path& solutions);

// Puts "level1/2_x" before "level1/10_y".
bool in_natural_order(const std::string& first, const std::string& second);

}  // namespace fusewright
