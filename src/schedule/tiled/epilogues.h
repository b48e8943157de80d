#pragma once

#include "schedule/tiled/coordinates.h"

namespace fusewright {

// Both take `stores` over the row and the variables of the group's last sweeps in a tile.
RegisterEpilogue epilogue_in_registers(const TiledProblem& problem, const TiledSchedule& schedule,
                                       const TileCoordinates& tile, const std::vector<Store>& stores);

SharedEpilogue epilogue_in_shared(const TiledProblem& problem, const TiledSchedule& schedule,
                                  const TiledLayout& layout, const TileCoordinates& tile,
                                  const std::vector<Store>& stores);

}  // namespace fusewright
