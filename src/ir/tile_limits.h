#pragma once

// Which convolutions the tensor cores can take. The importer leaves others to a library, where it may.

#include <cstdint>

namespace fusewright {

// Along one dimension. Each tap of each phase is looked at in turn.
inline constexpr int64_t kMostTaps = 1024;
inline constexpr int64_t kMostPhases = 16;

// Unless many channels' windows overlap, when two are enough.
inline constexpr int64_t kFewestColumnsOfTiles = 3;

}  // namespace fusewright
