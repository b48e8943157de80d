#pragma once

#include <optional>
#include <string_view>

#include "profile/profile.h"

namespace fusewright {

enum class OccupancyLimiter { kWarps, kRegisters, kSharedMemory, kBlocks };

std::string_view name_of(OccupancyLimiter limiter);

// The warps on a multiprocessor, as a share of the most that it can hold.
struct Occupancy {
  double theoretical = 0;
  std::optional<double> achieved;
  OccupancyLimiter limiter = OccupancyLimiter::kWarps;
  int64_t blocks_per_multiprocessor = 0;
};

// The profiler's figures if it gave them; otherwise worked out from the launch, on a chip whose limits are
// known.
std::optional<Occupancy> occupancy_of(const ProfiledKernel& kernel);

// 32 or 64; 0 if the profile does not say.
int warp_size_of(const ProfiledKernel& kernel);

}  // namespace fusewright
