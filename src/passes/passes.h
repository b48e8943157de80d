#pragma once

#include <functional>
#include <string>
#include <vector>

#include "passes/fusion.h"
#include "passes/target.h"

namespace fusewright {

struct PassOptions {
  Target target;
  bool keeps_roundings = false;  // Forbids dropping a cast, even where that is nearer to the exact result.
  std::function<void(std::string_view stage, const Graph&)> after_each;
};

// Runs every pass on the graph, verifying it after each, and gives the regions that compute it.
std::vector<Region> run_passes(Graph& graph, const PassOptions& options);

}  // namespace fusewright
