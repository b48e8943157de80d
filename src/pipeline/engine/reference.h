#pragma once

// A reference is an .npz of a model's outputs and taps. `prepare` adds one array of bytes, a JSON object that
// says which model and inputs they came from, and how long PyTorch took.

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/json_fwd.h"
#include "support/progress.h"

namespace fusewright {

inline constexpr int kReferenceVersion = 1;
inline constexpr const char* kReferenceNotes = "fusewright.json";

struct PrepareOptions {
  Path model;
  Path onnx;
  Path inputs;
  Path reference;
  std::string taps;  // "none", "marked" or "all".
  std::vector<std::string> dynamic;
  int64_t frames = 1;
  int64_t seed = 0;
};

// Writes a model file's ONNX graph, sample inputs and reference, and gives the report.
Json prepare_model(const PrepareOptions& options, Progress& progress);

struct VerifyOptions {
  Path reference;
  std::vector<std::string> engines;
  std::optional<double> max_mape;
  std::optional<double> tap_tolerance;  // In percent. Each precision has its own default.
};

Json verify_engines(const VerifyOptions& options);

std::string verification_text(const Json& report);
std::string verification_page(const Json& report);

}  // namespace fusewright
