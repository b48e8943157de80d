#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "import/onnx/model.h"
#include "ir/recurrence.h"

namespace fusewright::onnx {

// What `prepare` writes into a model's metadata.
inline constexpr const char* kSizesKey = "fusewright.dynamic";  // As --dynamic takes them.
// Dimensions with this name count voxels.
inline constexpr const char* kVoxels = "voxels";
// Starts the name of a tensor that `verify` compares.
inline constexpr const char* kTapPrefix = "tap:";

struct FreeSize {
  std::string name;
  Interval range;
  std::vector<std::pair<std::string, int64_t>> places;  // Each an input's name or position, and a dimension.
};

struct ImportOptions {
  std::vector<FreeSize> sizes;
  std::optional<int64_t> max_voxels;
  // The samples fix whichever sizes are left open, and any small input that a shape is computed from.
  std::span<const Arrays> samples;
  std::optional<LoopKernels> loops;  // Without them, a recurrent layer is unrolled.
};

struct ImportedCount {
  int symbol;
  int output;
  std::string overflow;
};

struct ImportedModel {
  Graph graph;
  std::vector<std::string> input_names;
  std::vector<std::pair<std::string, int>> outputs;  // Each name, and its place among the graph's outputs.
  std::set<std::string> taps;                        // The names of their values.
  std::vector<ImportedCount> counts;
  int checks_output = -1;
  std::vector<std::string> checks;
  std::vector<int64_t> example_sizes;  // Of each symbol.
};

// Those that are not also initializers.
std::vector<std::string> input_names(const Model& model);

// Throws an input error that lists every operator that cannot be compiled.
ImportedModel import_model(Model model, const ImportOptions& options);

}  // namespace fusewright::onnx
