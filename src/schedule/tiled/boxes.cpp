#include "schedule/tiled/boxes.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/arithmetic.h"
#include "ir/interval.h"
#include "ir/polynomial.h"

namespace fusewright {
namespace {

// Tries sizes from the last row group to the first.
class BoxSearch {
 public:
  BoxSearch(const TiledProblem& problem, int rows, bool in_patches)
      : problem_(problem), rows_(rows), in_patches_(in_patches), box_(problem.row_groups.size(), 1) {}

  std::vector<int> best() {
    choose(box_.size(), 1, 1);
    return best_;
  }

 private:
  // The groups from `first` on are chosen. They take `used` of the tile's rows, and their halo has
  // `positions`.
  void choose(size_t first, int64_t used, int64_t positions) {
    if (first == 0) return consider(used, positions);
    const RowGroup& group = problem_.row_groups[first - 1];
    if (group.is_kept) return choose(first - 1, used, positions);
    const bool is_outermost = first == 1 || problem_.row_groups[first - 2].is_kept;
    const int64_t extent = group.extent->range.high;
    const int step = std::lcm(group.multiple, in_patches_ && first + 2 > box_.size() ? 8 : 1);
    const int64_t most = in_patches_ ? rows_ / used : (rows_ - used) / positions + 1;
    for (int64_t size = step; size <= most; size += step) {
      // Of the sizes that need the same number of boxes, a run of rows wants the least, or whole sectors.
      const bool is_tight = size == step || ceil_divide(extent, size - step) > ceil_divide(extent, size);
      const bool is_wanted = in_patches_
                                 ? rows_ / used % size == 0
                                 : is_tight || (first == box_.size() && size % 8 == 0 && size < extent);
      if (!is_wanted || (is_outermost && !in_patches_ && 2 * size < std::min(most, extent))) continue;
      box_[first - 1] = static_cast<int>(size);
      choose(first - 1, in_patches_ ? used * size : used + (size - 1) * positions,
             positions * (size + group.reach()));
    }
  }

  void consider(int64_t used, int64_t positions) {
    if (in_patches_ && used != rows_) return;
    double boxes = 1;
    for (size_t each = 0; each < box_.size(); ++each)
      boxes *= static_cast<double>(ceil_divide(problem_.row_groups[each].extent->range.high, box_[each]));
    const double cost = boxes * (1 + 0.15 * static_cast<double>(positions) / rows_) *
                        (0.6 + 0.4 / store_efficiency(problem_, box_));
    if (cost >= least_cost_) return;
    least_cost_ = cost;
    best_ = box_;
  }

  const TiledProblem& problem_;
  const int rows_;
  const bool in_patches_;
  std::vector<int> box_;
  std::vector<int> best_;
  double least_cost_ = INFINITY;
};

}  // namespace

double store_efficiency(const TiledProblem& problem, const std::vector<int>& box) {
  if (!problem.stores_runs_of_rows) return 1;
  int64_t run = 1;
  int64_t line = 1;
  for (size_t each = box.size(); each-- > 0;) {
    const RowGroup& rows = problem.row_groups[each];
    const size_t dimension = rows.members.back();
    const int interleaved = problem.form.dimensions[dimension].phases() / rows.phases();
    if (interleaved > 1 && run == 1) return 0.5 / interleaved;
    line *= problem.form.shape[dimension]->range.high;
    if (interleaved > 1) break;
    run = std::min(line, run * box[each] * rows.phases());
    if (box[each] < rows.extent->range.high) break;
  }
  // Where two blocks write parts of one sector, the memory has to read it.
  const double lost = run % 8 == 0 && line % 8 == 0 ? 8 : 64;
  return static_cast<double>(run) / (static_cast<double>(run) + lost);
}

bool warps_store_whole_sectors(const TiledProblem& problem, const TiledSchedule& schedule) {
  if (!problem.stores_runs_of_rows) return true;
  const RowGroup& last = problem.row_groups.back();
  const std::vector<TiledDimension>& dimensions = problem.form.dimensions;
  Expr line = 1;
  for (size_t each = dimensions.size(); each-- > last.members[0];) {
    if (dimensions[each].columns != 1 || dimensions[each].phases() > 1) break;
    line = line * problem.form.shape[each];
  }
  const bool has_one_line =
      std::ranges::all_of(schedule.box.begin(), schedule.box.end() - 1, [](int size) { return size == 1; });
  const auto is_float32 = [&](const Store& store) {
    return size_of(problem.group.slots[store.slot].dtype) == 4;
  };
  return divide_exactly(line, 8) && schedule.box.back() % 8 == 0 && schedule.parts == 1 &&
         (schedule.in_patches || has_one_line || last.reach() % 8 == 0) &&
         std::ranges::all_of(problem.group.stores_from_tile(), is_float32);
}

std::vector<int> best_box(const TiledProblem& problem, int rows, bool in_patches) {
  const std::vector<RowGroup>& groups = problem.row_groups;
  if (in_patches && (groups.size() < 2 || groups.end()[-2].is_kept || groups.back().reach() == 0)) return {};
  if (groups.size() == 1 && groups[0].multiple == 1 && groups[0].extent->range.high >= rows) return {rows};
  return BoxSearch(problem, rows, in_patches).best();
}

}  // namespace fusewright
