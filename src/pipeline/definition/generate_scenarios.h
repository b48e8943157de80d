#pragma once

#include <functional>

#include "base/json.h"
#include "judge/evaluation.h"
#include "pipeline/definition/definition.h"

namespace fusewright {

struct ScenarioRun {
  Definition definition;
  std::string origin;  // The definition's file, for messages.
  JudgingOptions judging;
  bool benchmark = true;
};

// Writes one model file's module, and returns the report of `generate`.
using ModuleGenerator = std::function<Json(const Path& model, const Path& module)>;

// Checks the reference, generates each scenario, joins them into `kernel` and has the judge try that file.
// `kernel` is fit to keep only if the report's "passed" says so.
Json generate_scenarios(const ScenarioRun& run, const ModuleGenerator& generate_one, std::string& kernel,
                        Progress& progress);

// The same report for anyone's kernel, without "scenarios".
Json judge_scenarios(const ScenarioRun& run, const Path& kernel, Progress& progress);

std::string scenarios_summary(const Json& report);

}  // namespace fusewright
