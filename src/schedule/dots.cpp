#include "schedule/dots.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ir/interval.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "schedule/access_patterns.h"
#include "schedule/matrices.h"

namespace fusewright {
namespace {

constexpr size_t kMostDotCandidates = 14;

bool fits(const DotSchedule& tile, const MatrixForm& form, const Target& target) {
  const int copies = tile.stages + (form.arithmetic == Arithmetic::kSplit ? 2 : 0);
  const int shared = copies * (tile.rows + tile.columns) * tile.depth * size_of(form.operand_type);
  const int accumulators = tile.rows * tile.columns / (32 * tile.warps);
  const bool keeps_two = form.arithmetic.value_or(Arithmetic::kSplit) == Arithmetic::kSplit;
  return shared <= std::max(target.max_shared_bytes, kPortableSharedBytes) &&
         accumulators <= (keeps_two ? 64 : 128) && (tile.warps == 4 || accumulators >= 32);
}

// In multiply-adds' time on the busiest multiprocessor.
double dot_cost(const DotSchedule& tile, const MatrixForm& form, const Target& target, bool gathers) {
  const int64_t blocks = form.batches->range.high * ceil_divide(form.rows->range.high, tile.rows) *
                         ceil_divide(form.columns->range.high, tile.columns);
  const int64_t chunks = ceil_divide(form.depth->range.high, tile.depth);
  const double loads = 40.0 * (tile.rows + (gathers ? 3 : 1) * tile.columns);
  const bool fills_a_warpgroup = (tile.is_transposed ? tile.columns : tile.rows) >= 64;
  const double products = tile.rows * tile.columns * (fills_a_warpgroup ? 1.0 : 1.5);
  const double untried = 0.04 * std::abs(tile.stages - 3) + (tile.is_transposed == gathers ? 0 : 0.08) +
                         0.04 * log_distance(tile.depth * size_of(form.operand_type), 128) +
                         0.03 * log_distance(tile.rows * tile.columns / (32.0 * tile.warps), 64);
  return static_cast<double>(ceil_divide(blocks, target.processors) * (chunks * tile.depth + 32)) *
         (products + loads) * (1 + untried);
}

// Whether a tile of the depth needs its subscripts worked out only once.
bool is_plain_along_depth(const MatrixForm& form, int depth) {
  return std::ranges::all_of(post_order(form.right), [&](Expr expr) {
    const bool divides_k = (expr.is(Op::kFloorDiv) || expr.is(Op::kMod)) && expr[0] == form.k();
    return !divides_k || divide_exactly(expr[1], depth);
  });
}

std::vector<DotSchedule> ranked_dot_schedules(const MatrixForm& form, const Target& target) {
  const int bytes = size_of(form.operand_type);
  std::vector<std::pair<double, DotSchedule>> ranked;
  for (const int depth : tile_sides(form.depth, bytes == 1 ? 32 : 16, 256 / bytes)) {
    const double subscripts = is_plain_along_depth(form, depth) ? 1 : 1.5;
    for (const int rows : tile_sides(form.rows, 16, 256)) {
      for (const int columns : tile_sides(form.columns, 16, 256)) {
        for (int knobs = 0; knobs < (form.reorders_left ? 12 : 6); ++knobs) {
          const DotSchedule tile{
              rows, columns, depth, 4 << knobs % 2, 2 + knobs / 2 % 3, kRowBlocksInAGroup, knobs >= 6};
          if (fits(tile, form, target))
            ranked.emplace_back(subscripts * dot_cost(tile, form, target, form.reorders_left), tile);
        }
      }
    }
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<double, DotSchedule>::first);
  // The estimate knows little of the finer knobs, so no one shape may take all the places.
  std::vector<DotSchedule> schedules;
  for (const auto& [cost, tile] : ranked) {
    const auto alike = std::ranges::count_if(schedules, [&tile = tile](const DotSchedule& other) {
      return other.rows == tile.rows && other.columns == tile.columns &&
             other.is_transposed == tile.is_transposed;
    });
    if (alike < 3 && schedules.size() < kMostDotCandidates) schedules.push_back(tile);
  }
  return schedules;
}

}  // namespace

std::vector<int> tile_sides(Expr extent, int least, int most) {
  std::vector<int> all = {least};
  while (all.back() < std::min<int64_t>(extent->range.high, most)) all.push_back(2 * all.back());
  return all;
}

std::string name_of(const DotSchedule& tile) {
  return fmt::format("dot tile={}x{}x{} warps={} stages={}{}", tile.rows, tile.columns,
                     tile.depth * tile.pieces, tile.warps, tile.stages,
                     tile.is_transposed ? " transposed"
                     : tile.pieces > 1  ? " from codes"
                                        : "");
}

std::vector<Candidate> dot_candidates(const Group& group, const Target& target) {
  Candidate common{.slots = group.slots};
  DotProgram program{*group.matrix, {}, group.sweeps.reductions[0].results[0], matrix_stores(group)};
  program.left_is_rounded = repack_left_factor(program.form, common, target);
  std::vector<Candidate> candidates;
  for (const DotSchedule& tile : ranked_dot_schedules(program.form, target)) {
    program.schedule = tile;
    Candidate& candidate = candidates.emplace_back(common);
    candidate.name = name_of(tile);
    candidate.run = {program};
  }
  return candidates;
}

}  // namespace fusewright
