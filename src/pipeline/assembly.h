#pragma once

#include <string>
#include <vector>

#include "passes/fusion.h"
#include "plan/plan.h"
#include "tune/tuner.h"

namespace fusewright {

// The groups that are worth tuning: those that run at each call and have something to do.
std::vector<const Group*> groups_to_tune(const std::vector<Region>& regions);

struct Assembly {
  struct Loop {
    std::string schedule;
    int64_t bytes;
    int64_t operations;
  };

  struct Part {
    const Region* region;
    const Tuned* tuned;  // Null for a call or a time loop.
    std::vector<std::string> kernels;
    std::optional<Loop> loop;
  };

  Plan plan;
  std::vector<Part> parts;  // What runs at each call, in order.
};

// `tuned` has an entry for each of groups_to_tune(regions).
Assembly assemble(const Graph& graph, const std::vector<Region>& regions, const std::vector<Tuned>& tuned,
                  const Target& target, const std::string& architecture);

}  // namespace fusewright
