#include "judge/suite/problem_list.h"

#include <string.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"

namespace fusewright {
namespace {

bool defines_a_problem(const Path& file) {
  if (file.extension() != ".py" || file.filename().string().starts_with(".")) return false;
  const std::string text = read_file(file);
  const auto has = [&](const char* words) { return text.find(words) != std::string::npos; };
  return (has("class Model(") || has("class Model:") || has("def get_inputs(")) && !has("ModelNew");
}

}  // namespace

bool in_natural_order(const std::string& first, const std::string& second) {
  return ::strverscmp(first.c_str(), second.c_str()) < 0;
}

std::vector<SuiteProblem> find_problems(const std::vector<Path>& places) {
  std::map<std::string, SuiteProblem, decltype(&in_natural_order)> found(in_natural_order);
  const auto add = [&](const Path& path) {
    const Path file = std::filesystem::absolute(path).lexically_normal();
    const SuiteProblem problem{file, file.parent_path().filename()};
    const Path& first = found.emplace(problem.id(), problem).first->second.file;
    if (!std::filesystem::equivalent(first, file)) {
      throw input_error("{} and {} would both be called {}. Rename a folder.", first.string(), file.string(),
                        problem.id());
    }
  };
  for (const Path& place : places) {
    if (!std::filesystem::is_directory(place)) {
      read_file(place);
      add(place);
      continue;
    }
    bool any = false;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(place)) {
      if (!entry.is_regular_file() || !defines_a_problem(entry.path())) continue;
      add(entry.path());
      any = true;
    }
    if (!any) throw input_error("{} holds no Python file that defines a class Model", place.string());
  }
  std::vector<SuiteProblem> problems;
  problems.reserve(found.size());
  for (const auto& [id, problem] : found) problems.push_back(problem);
  return problems;
}

std::optional<Path> find_solution(const SuiteProblem& problem, const Path& solutions) {
  const std::string stem = problem.file.stem();
  const std::string upstream = fmt::format(
      "{}_problem_{}_sample_0_kernel.py", replace_all(problem.level, "level", "level_"), split(stem, '_')[0]);
  for (const std::string& name :
       {problem.id() + ".py", problem.id() + ".cu", stem + ".py", stem + ".cu", upstream}) {
    if (std::filesystem::is_regular_file(solutions / name)) return solutions / name;
  }
  return std::nullopt;
}

}  // namespace fusewright
