#pragma once

// Windows that lie above one another in an image overlap. A thread that does several of them, a strip, reads
// what they share once. A strip that would overhang moves up.

#include <optional>
#include <vector>

#include "passes/group.h"

namespace fusewright {

// The same map with each row doing a strip of `height` rows. Nothing unless that saves many reads.
std::optional<Sweeps> in_strips(const Sweeps& sweeps, int height);

struct ReducedStrips {
  Sweeps sweeps;
  int height;
  double cost;  // Of its reads, as a share of what they were.
};

// The same for a reduction over windows that are too large to be a map. The taps along the strip are written
// out, and the others remain as columns. There is one for each height that may be worth trying.
std::vector<ReducedStrips> reductions_in_strips(const Sweeps& sweeps);

}  // namespace fusewright
