#pragma once

#include <map>
#include <span>

#include "plan/plan.h"

namespace fusewright {

// One block for the temporary buffers of a run, in which those that are never alive together overlap.
struct Arena {
  std::map<int, int64_t> offsets;  // By buffer.
  int64_t bytes = 0;
};

// Enough for any values of the plan's symbols.
int64_t largest_value(const Size& size, const Plan& plan);
int64_t largest_bytes(const Buffer& buffer, const Plan& plan);

Arena arena_for(const Plan& plan);

}  // namespace fusewright
