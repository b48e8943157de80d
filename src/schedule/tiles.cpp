#include "schedule/tiles.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ir/interval.h"
#include "schedule/access_patterns.h"
#include "schedule/strips.h"

namespace fusewright {
namespace {

constexpr size_t kMostTilePrograms = 16;

// A guess at how far a tile is from the best.
double tile_handicap(const TileSchedule& tile, const Sweeps& sweeps, const AccessPattern& pattern,
                     const Target& target) {
  const int64_t columns = sweeps.columns->range.high;
  const double elements = static_cast<double>(tile.rows) * tile.columns;
  const bool holds_rows = tile.columns >= columns;
  const double per_thread = elements / (32 * tile.warps);
  const auto programs = static_cast<double>(ceil_divide(sweeps.rows->range.high, tile.rows));
  // Accesses should cover whole cache lines in the direction that the data lies.
  const double run = pattern.prefers_columns ? (holds_rows ? elements : tile.columns) : tile.rows;
  const double best_per_thread = columns > 1 ? 16 : pattern.reads_windows ? 4 : 8;
  const double best_run = columns == 1 ? 128 * best_per_thread : pattern.prefers_columns ? 1024 : 64;
  return 0.5 * std::max(0.0, std::log2(best_run / run)) + 0.4 * log_distance(per_thread, best_per_thread) +
         0.2 * log_distance(tile.warps, 4) + (pattern.sweeps_again && !holds_rows ? 2 : 0) +
         (pattern.prefers_columns ? 0.1 * std::log2(tile.rows) : 0) +
         0.3 * std::max(0.0, std::log2(2 * target.processors / programs));
}

// Triton lays threads along a tile's rows only if it can prove that they are neighbours in memory.
Sweeps with_plain_runs(const Sweeps& sweeps, const AccessPattern& pattern, const TileSchedule& tile) {
  if (pattern.prefers_columns || tile.columns == 1 || sweeps.scatters) return sweeps;
  const int64_t inner = innermost_extent(sweeps).value_or(0);
  return inner >= 4 * tile.rows && inner % tile.rows != 0 ? in_whole_runs(sweeps, inner, tile.rows) : sweeps;
}

}  // namespace

std::vector<TileProgram> tile_programs(const Sweeps& sweeps, const std::vector<Slot>& slots,
                                       const Target& target) {
  const AccessPattern pattern(sweeps, slots);
  const int all_rows = power_of_two_above(sweeps.rows->range.high);
  const int all_columns = power_of_two_above(sweeps.columns->range.high);
  std::vector<std::pair<double, TileSchedule>> ranked;
  for (int rows = 1; rows <= all_rows; rows *= 2) {
    for (int columns = std::min(all_columns, 8); columns <= all_columns; columns *= 2) {
      for (const int warps : {1, 2, 4, 8, 16}) {
        const int64_t elements = int64_t{rows} * columns;
        if (elements > int64_t{32} * warps * (columns == all_columns ? 64 : 32) ||
            (warps > 1 && elements < 32 * warps))
          continue;
        ranked.emplace_back(tile_handicap({rows, columns, warps}, sweeps, pattern, target),
                            TileSchedule{rows, columns, warps});
      }
    }
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<double, TileSchedule>::first);
  ranked.resize(std::min(ranked.size(), kMostTilePrograms));

  std::vector<TileProgram> programs;
  const int64_t stride = transposed_stride(sweeps, slots).value_or(1);
  for (const int side : {32, 64, 16}) {
    if (stride % side == 0)
      programs.push_back({in_tiles(sweeps, stride, {side, side}).folded_into_columns(side), {side, side, 4}});
  }
  if (const auto period = broadcast_period(sweeps, slots); period && *period % 1024 == 0) {
    const int stack = rows_sharing_broadcast(sweeps, *period);
    programs.push_back({in_tiles(sweeps, *period, {1024, stack}), {1024, 1, 4}, stack});
  }
  for (const int height : {4, 8}) {
    const std::optional<Sweeps> strips = in_strips(sweeps, height);
    if (strips && strips->rows->range.high >= 1024 * target.processors)
      programs.push_back({*strips, {256, 1, 4}, height});
  }
  for (const auto& [handicap, tile] : ranked)
    programs.push_back({with_plain_runs(sweeps, pattern, tile), tile});
  for (TileProgram& program : programs)
    program.deals_rows_singly = pattern.reads_windows && program.schedule.columns == 1;
  return programs;
}

std::string describe(const TileProgram& program) {
  return fmt::format("tile={}x{} warps={}{}", program.schedule.rows, program.schedule.columns,
                     program.schedule.warps,
                     program.stacked_rows > 1 ? fmt::format(" stacked={}", program.stacked_rows) : "");
}

}  // namespace fusewright
