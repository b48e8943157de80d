#pragma once

#include <map>
#include <string>
#include <vector>

#include "judge/read/test_cases.h"

namespace fusewright {

// The task.yml of a GPU MODE competition.
struct TaskFile {
  std::map<std::string, Path> modules;  // By the name that each is imported under, such as "utils".
  std::vector<TestCase> tests;
  std::vector<TestCase> benchmarks;
};

TaskFile read_task_file(const Path& path);

}  // namespace fusewright
