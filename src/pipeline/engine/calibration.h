#pragma once

#include "base/json_fwd.h"
#include "pipeline/engine/building.h"

namespace fusewright {

struct CalibrationOptions {
  std::string method = "percentile";  // Or "minmax" or "entropy".
  double percentile = 99.99;
  double min_cosine = 0.995;
};

// Rewrites the model's layers to int8, with ranges found by running the frames on `target`. The layers that
// cost the outputs most are left alone, until the rest keep each output's cosine with the float model at
// `min_cosine`. Gives the report.
Json calibrate_to_int8(onnx::ImportedModel& model, std::span<const Arrays> frames,
                       const CalibrationOptions& options, const EngineTarget& target, TuningRecords& records,
                       Progress& progress);

}  // namespace fusewright
