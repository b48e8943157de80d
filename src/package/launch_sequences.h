#pragma once

#include <span>
#include <vector>

#include "runtime/arena.h"

namespace fusewright {

// Launches with no PyTorch call between them, which a module makes at one go.
struct LaunchSequence {
  std::span<const Step> steps;
  Arena arena;             // Of the temporaries that no other step uses.
  std::vector<int> given;  // The other buffers. They all exist from its first step to its last.
};

// In order. A sequence is cut short where it would need more memory than the worst single step does.
std::vector<LaunchSequence> launch_sequences(const Plan& plan, const std::vector<Step>& steps);

}  // namespace fusewright
