#include "schedule/tiled/coordinates.h"

#include <algorithm>
#include <numeric>

#include "ir/arithmetic.h"
#include "ir/rewrite.h"
#include "ir/shape.h"

namespace fusewright {
namespace {

constexpr int64_t kRowBlocksTogether = 8;

}  // namespace

Shape extents_of_axes(const Index& axes) {
  Shape extents;
  for (const Expr each : axes) extents.push_back(each == 0 ? 1 : each[0]);
  return extents;
}

Expr all_within(const Index& index, const Shape& shape) {
  Expr inside = boolean(true);
  for (size_t each = 0; each < index.size(); ++each) inside = inside & less(index[each], shape[each]);
  return inside;
}

Expr looked_up(const std::vector<int>& table, Expr index) {
  const int slope = table.size() > 1 ? table[1] - table[0] : 0;
  const auto is_uneven = [&](int a, int b) { return b - a != slope; };
  if (std::ranges::adjacent_find(table, is_uneven) == table.end()) return index * slope + table[0];
  const auto half = std::ssize(table) / 2;
  return clamp(select(less(index, half), looked_up({table.begin(), table.begin() + half}, index),
                      looked_up({table.begin() + half, table.end()}, index - half)),
               std::ranges::min(table), std::ranges::max(table));
}

TileCoordinates::TileCoordinates(const TiledProblem& problem, const TiledSchedule& schedule,
                                 const TiledLayout& layout)
    : problem_(problem), schedule_(schedule), layout_(layout), depth_extents_(problem.form.reduced) {
  const TiledForm& form = problem.form;
  int number = kFirstCoordinateAxis;
  batch = axis(number++, form.count(&TiledDimension::batches));
  part = axis(number++, schedule.parts);
  variant = axis(number++, problem.variants);
  column_block = axis(number++, ceil_div(form.count(&TiledDimension::columns), schedule.columns));
  for (size_t each = 0; each < schedule.box.size(); ++each) {
    const RowGroup& rows = problem.row_groups[each];
    row_blocks.push_back(axis(number++, ceil_div(rows.extent, schedule.box[each])));
    if (rows.halo != nullptr) depth_extents_[rows.halo->reduced_dimension] = 1;
  }
  Shape deepest = depth_extents_;
  const Index phases = outer_phases();
  for (const size_t dimension : problem.outer_windows) {
    const SlidingWindow& window = *form.dimensions[dimension].window;
    std::vector<int> counts(window.phases);
    for (const SlidingWindow::Tap& tap : window.taps) ++counts[tap.phase];
    depth_extents_[window.reduced_dimension] = looked_up(counts, phases[dimension]);
    deepest[window.reduced_dimension] = std::ranges::max(counts);
  }
  stages_in_part_ = ceil_div(element_count(deepest), schedule.chunks * problem.lanes * schedule.parts);
  stage = axis(kStageAxis, stages_in_part_);
}

Index TileCoordinates::all() const {
  return concatenated(concatenated({batch, part}, row_blocks), {variant, column_block});
}

Index TileCoordinates::at_tile(Expr tile) const {
  const Shape down = extents_of_axes(row_blocks);
  const Shape across = extents_of_axes({variant, column_block});
  const Expr height = element_count(down);
  const Expr width = element_count(across);
  const int64_t together = width->range.high > kRowBlocksTogether ? kRowBlocksTogether : 1;
  const Expr within = tile % (height * width);
  const Expr first = within / (width * together) * together;
  const Expr band = clamp(height - first, 1, together);
  const Expr in_band = within % (width * together);
  return concatenated(concatenated(unflatten(tile / (height * width), extents_of_axes({batch, part})),
                                   unflatten(first + in_band % band, down)),
                      unflatten(in_band / band, across));
}

Expr TileCoordinates::depth() const { return element_count(depth_extents_); }

Expr TileCoordinates::first_depth() const {
  return part * stages_in_part_ * (schedule_.chunks * problem_.lanes);
}

Expr TileCoordinates::stages() const {
  return clamp(ceil_div(depth() - first_depth(), schedule_.chunks * problem_.lanes), 0, stages_in_part_);
}

int TileCoordinates::between_eights() const { return schedule_.in_patches ? layout_.halo.back() : 8; }

Expr TileCoordinates::first_row(Expr row_tile) const {
  if (!schedule_.in_patches) return row_tile * 64;
  Shape patches(schedule_.box.begin(), schedule_.box.end());
  for (const int last : {1, 2}) patches.end()[-last] = patches.end()[-last] / 8;
  Index corner = unflatten(row_tile, patches);
  for (const int last : {1, 2}) corner.end()[-last] = corner.end()[-last] * 8;
  return flatten(corner, {layout_.halo.begin(), layout_.halo.end()});
}

Index TileCoordinates::in_box(Expr row) const {
  Expr position = first_row(row / 64) + row / 8 % 8 * between_eights() + row % 8;
  Index place(layout_.halo.size());
  for (size_t each = place.size(); each-- > 0; position = position / layout_.halo[each])
    place[each] = each == 0 ? position : position % layout_.halo[each];
  return place;
}

Shape TileCoordinates::extents_of(Expr TiledDimension::* role) const {
  Shape extents;
  for (const TiledDimension& dimension : problem_.form.dimensions) extents.push_back(dimension.*role);
  return extents;
}

Index TileCoordinates::outer_phases() const {
  Shape counts(problem_.form.dimensions.size(), 1);
  for (const size_t dimension : problem_.outer_windows)
    counts[dimension] = problem_.form.dimensions[dimension].phases();
  return unflatten(variant, counts);
}

Index TileCoordinates::subscripts(const Index& places, Expr column) const {
  const std::vector<TiledDimension>& dimensions = problem_.form.dimensions;
  const Index batches = unflatten(batch, extents_of(&TiledDimension::batches));
  const Index phases = outer_phases();
  Index index = unflatten(column, extents_of(&TiledDimension::columns));
  for (size_t each = 0; each < index.size(); ++each)
    index[each] = index[each] + batches[each] * dimensions[each].columns;
  for (size_t each = 0; each < places.size(); ++each) {
    const RowGroup& rows = problem_.row_groups[each];
    Expr rest = places[each];
    for (size_t member = rows.members.size(); member-- > 0;) {
      const size_t own = rows.members[member];
      const Expr row = member == 0 ? rest : rest % dimensions[own].rows;
      index[own] = rows.halo != nullptr ? row : row * dimensions[own].phases() + phases[own];
      rest = rest / dimensions[own].rows;
    }
  }
  return index;
}

Expr TileCoordinates::factor_at(Expr factor, const Index& rows, Expr column, const Taps& taps, Expr k) const {
  const TiledForm& form = problem_.form;
  // The channel varies fastest, so that a variant's taps are a prefix of the depth.
  Index steps(form.reduced.size());
  Expr rest = k;
  for (size_t each = 0; each < steps.size(); ++each) {
    const size_t dimension = (steps.size() - each) % steps.size();
    const Expr extent = maximum(depth_extents_[dimension], 1);
    steps[dimension] = steps.size() == 1 ? rest : rest % extent;
    rest = rest / extent;
  }
  const Index phases = outer_phases();
  for (const size_t dimension : problem_.outer_windows) {
    const SlidingWindow& window = *form.dimensions[dimension].window;
    Expr& step = steps[window.reduced_dimension];
    const auto is_in_order = [&](const SlidingWindow::Tap& tap) {
      return window.taps_of(tap.phase).back().step + 1 == std::ssize(window.taps_of(tap.phase));
    };
    if (std::ranges::all_of(window.taps, is_in_order)) continue;
    std::vector<int> starts(window.phases);
    std::vector<int> table;
    for (const SlidingWindow::Tap& tap : window.taps) {
      table.push_back(tap.step);
      std::fill(starts.begin() + tap.phase + 1, starts.end(), table.size());
    }
    step = looked_up(table, looked_up(starts, phases[dimension]) + step);
  }
  Index places = rows;
  auto tap = taps.begin();
  for (size_t each = 0; each < places.size(); ++each) {
    const SlidingWindow* window = problem_.row_groups[each].halo;
    if (window == nullptr) continue;
    places[each] = places[each] * window->phases + tap->first;
    steps[window->reduced_dimension] = tap++->second;
  }
  const Expr element = substitute(factor, axes_over(concatenated(form.shape, form.reduced)),
                                  concatenated(subscripts(places, column), steps));
  return select(less(k, depth()), element, 0);
}

Expr TileCoordinates::left_at(const Index& rows, const Taps& taps, Expr k) const {
  return factor_at(problem_.form.left, rows, 0, taps, k);
}

Expr TileCoordinates::right_at(Expr column, const Taps& taps, Expr k) const {
  return factor_at(problem_.form.right, Index(row_blocks.size(), 0), column, taps, k);
}

Expr TileCoordinates::any_right(Expr column, Expr which) const {
  const TiledForm& form = problem_.form;
  Index index = subscripts({}, column);
  for (size_t each = 0; each < index.size(); ++each) {
    index[each] = index[each] + which % form.dimensions[each].phases();
    which = which / form.dimensions[each].phases();
  }
  return select(less(which, element_count(form.reduced)),
                substitute(form.right, axes_over(concatenated(form.shape, form.reduced)),
                           concatenated(index, unflatten(which, form.reduced))),
                0);
}

Expr TileCoordinates::rights_in_column() const {
  return element_count(problem_.form.reduced) * (problem_.variants * problem_.column_tiles);
}

Index TileCoordinates::rows_at(const Index& in_halo) const {
  Index rows;
  for (size_t each = 0; each < in_halo.size(); ++each) {
    const RowGroup& group = problem_.row_groups[each];
    rows.push_back(
        minimum(row_blocks[each] * schedule_.box[each] + in_halo[each], group.extent + group.reach() - 1));
  }
  return rows;
}

Expr TileCoordinates::has_rows(const Index& in_halo) const {
  Expr inside = boolean(true);
  for (size_t each = 0; each < in_halo.size(); ++each) {
    const RowGroup& group = problem_.row_groups[each];
    inside =
        inside & less(row_blocks[each] * schedule_.box[each] + in_halo[each], group.extent + group.reach());
  }
  return inside;
}

Expr TileCoordinates::has_column(Expr in_tile) const {
  return less(column_block * schedule_.columns + in_tile, problem_.form.count(&TiledDimension::columns));
}

Expr TileCoordinates::column_at(Expr in_tile) const {
  return minimum(column_block * schedule_.columns + in_tile,
                 problem_.form.count(&TiledDimension::columns) - 1);
}

}  // namespace fusewright
