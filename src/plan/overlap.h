#pragma once

#include "plan/plan.h"

namespace fusewright {

// A CUDA kernel that has this only prefetches until those before it have ended. So on Hopper it may
// be launched while they run, which hides the gap between them.
inline constexpr const char* kAwaitEarlierKernels = "await_earlier_kernels();";

inline bool may_start_early(const Kernel& kernel) {
  return kernel.source.find(kAwaitEarlierKernels) != std::string::npos;
}

}  // namespace fusewright
