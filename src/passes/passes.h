#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "passes/algebra/algebra.h"
#include "passes/fusion.h"
#include "passes/target.h"

namespace fusewright {

struct PassOptions {
  Target target;
  bool keeps_roundings = false;  // Forbids algebra and dropping a cast, even where that is more exact.
  std::function<void(std::string_view stage, const Graph&)> after_each;
  std::vector<AlgebraicRewrite>* rewrites = nullptr;  // Where to list them.
  std::optional<int64_t> peak_bytes;                  // That scratch memory should not take the model past.
};

// Runs every pass on the graph, verifying it after each, and gives the regions that compute it.
std::vector<Region> run_passes(Graph& graph, const PassOptions& options);

}  // namespace fusewright
