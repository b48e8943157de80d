#pragma once

#include <map>
#include <set>
#include <span>

#include "plan/plan.h"

namespace fusewright {

// One block for the temporary buffers of a run, in which those that are never alive together overlap.
struct Arena {
  std::map<int, int64_t> offsets;  // By buffer.
  // By buffer, those that lie lower while it is alive. At any sizes, it is safe just above them all.
  std::map<int, std::vector<int>> beneath;
  int64_t bytes = 0;
};

// Enough for any values of the plan's symbols.
int64_t largest_value(const Size& size, const Plan& plan);
int64_t largest_bytes(const Buffer& buffer, const Plan& plan);

// A temporary or an output, and the steps between which it is held.
struct Allocation {
  size_t first;
  size_t last;
  int64_t bytes;
};

std::map<int, Allocation> allocations_of(const Plan& plan, std::span<const Step> steps);
// The most that those hold at once.
int64_t peak_bytes(const Plan& plan, std::span<const Step> steps);

Arena arena_for(const Plan& plan);
// For some of the buffers, over some of the steps.
Arena arena_for(const Plan& plan, std::span<const Step> steps, const std::set<int>& buffers);

}  // namespace fusewright
