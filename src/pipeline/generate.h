#pragma once

#include <optional>
#include <string>

#include "base/json.h"
#include "pipeline/tracing.h"
#include "support/progress.h"
#include "tune/tuner.h"

namespace fusewright {

struct GenerateOptions {
  Path model;
  Path output;
  std::optional<Path> report;
  std::optional<Path> tuning_file;
  std::optional<Path> dump_folder;
  std::string backend = "auto";
  std::optional<int> gpu;
  std::string precision = "match";
  double budget_seconds = 0;
  bool may_call_library = true;
  std::string peak_memory = "eager";
  bool is_second_attempt = false;  // Split products or algebra missed the bound, so neither is used.
  bool checks_the_module = true;   // Off only for a caller that judges the module itself.
  bool times_the_module = true;
  TraceOptions trace;
  bool falls_back = false;
  Around with_device = at_once;  // See TunerOptions.

  bool keeps_roundings() const { return precision == "ieee" || is_second_attempt; }
};

// Compiles a model, checks the module against it and times both. The module is written only if it is right,
// which the report's "passed" says.
Json generate(const GenerateOptions& options, Progress& progress);

}  // namespace fusewright
