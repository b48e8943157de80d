#pragma once

#include "judge/court.h"

namespace fusewright {

// How near `time_us` is to the least time in which the device could move the case's bytes and do its matrix
// arithmetic: {"bytes", "flops", "floor_us", "bound", "share", "under_floor"}.
Json roofline_share(Court& court, const Json& case_facts, double time_us);

}  // namespace fusewright
