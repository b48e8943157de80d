#pragma once

#include "base/json_fwd.h"
#include "pipeline/engine/building.h"

namespace fusewright {

struct CalibrationOptions {
  std::string method = "percentile";  // Or "minmax" or "entropy".
  double percentile = 99.99;
  std::optional<double> min_cosine;  // int8 has a default.
};

// Rewrites the model's layers to int8, with ranges found by running the frames on `target`. The layers that
// cost the outputs most are left alone, until the rest keep each output's cosine with the float model at
// `min_cosine`. Gives the report.
Json calibrate_to_int8(onnx::ImportedModel& model, std::span<const Arrays> frames,
                       const CalibrationOptions& options, const EngineTarget& target, TuningRecords& records,
                       Progress& progress);

// Likewise narrows to a 16-bit float, and leaves the layers that cost most in float32.
Json narrow_what_is_bearable(onnx::ImportedModel& model, DType dtype, std::span<const Arrays> frames,
                             double min_cosine, const EngineTarget& target, TuningRecords& records,
                             Progress& progress);

}  // namespace fusewright
