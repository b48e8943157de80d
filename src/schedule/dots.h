#pragma once

#include <vector>

#include "passes/target.h"
#include "schedule/program.h"

namespace fusewright {

inline constexpr int kPortableSharedBytes = 64 << 10;
inline constexpr int kRowBlocksInAGroup = 8;

// The powers of two from `least` up to the first that covers the extent, or to `most`.
std::vector<int> tile_sides(Expr extent, int least, int most);

std::string name_of(const DotSchedule& tile);

// Triton's schedules for a group that has a matrix form, the most promising first.
std::vector<Candidate> dot_candidates(const Group& group, const Target& target);

}  // namespace fusewright
