#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pipeline/engine/calibration.h"

namespace fusewright {

struct CompileOptions {
  Path onnx;
  std::optional<Path> samples;
  std::vector<std::string> precisions;
  std::string output;  // It may hold {arch} and {precision}.
  std::optional<std::string> arch_spec;
  std::optional<int> gpu;
  std::vector<std::string> dynamic;  // As --dynamic takes them.
  std::optional<int64_t> max_voxels;
  std::optional<Path> dataset;
  CalibrationOptions calibration;
  double budget_seconds = 0;
  std::optional<Path> tuning_file;
  bool times_the_engine = true;
};

// Writes one engine per precision, and gives the report.
Json compile_engines(const CompileOptions& options, Progress& progress);

}  // namespace fusewright
