#pragma once

// What a group's addresses say about how to lay threads over it.

#include <optional>
#include <span>
#include <vector>

#include "passes/group.h"

namespace fusewright {

// Of the accesses whose neighbouring elements lie in some direction.
struct Contiguity {
  double bytes = 0;
  int narrowest = 16;     // The smallest element among the large buffers.
  int widest_vector = 1;  // How many lanes the largest buffer's accesses are aligned neighbours for.
};

struct AccessPattern {
  Contiguity by_rows;
  Contiguity by_columns;
  bool prefers_columns;
  bool either_may_win;  // The data is split between the directions, or rows are very short.
  bool sweeps_again;    // Some data is needed in more than one pass over the columns.
  bool reads_windows;   // One buffer is read at several places, which vector loads cannot all be aligned for.

  AccessPattern(const Sweeps& sweeps, const std::vector<Slot>& slots);
};

// For a map that transposes: the distance between rows whose large reads are neighbours in memory.
std::optional<int64_t> transposed_stride(const Sweeps& sweeps, const std::vector<Slot>& slots);

// The same map with its rows seen as a matrix `stride` wide, and visited tile by tile. From the innermost
// outwards, `runs` says how far to go across, then down, then across, and so on. A tile that overhangs
// repeats the edge; the first run must not.
Sweeps in_tiles(const Sweeps& sweeps, int64_t stride, const std::vector<int>& runs);

// For a map that reads a large operand again and again, as a batch does its weights: that operand's length.
std::optional<int64_t> broadcast_period(const Sweeps& sweeps, const std::vector<Slot>& slots);
int rows_sharing_broadcast(const Sweeps& sweeps, int64_t period);

// The shortest run of rows, of a useful length, along which no subscript wraps around.
std::optional<int64_t> innermost_extent(const Sweeps& sweeps);

// The same work with its rows in runs of `lanes` that never cross a multiple of `period`. The last run of
// each period moves back over the one before it.
Sweeps in_whole_runs(const Sweeps& sweeps, int64_t period, int lanes);

int power_of_two_above(int64_t count);
double log_distance(double a, double b);

}  // namespace fusewright
