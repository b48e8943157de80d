#include "schedule/tiled/layout.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "ir/arithmetic.h"
#include "ir/interval.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "ir/shape.h"

namespace fusewright {
namespace {

std::optional<int64_t> pitch_of(Expr factor, const TiledForm& form, Expr TiledDimension::* role) {
  const Expr value = factor.is(Op::kCast) ? factor[0] : factor;
  if (!value.is(Op::kRead) || element_count(form.reduced) != form.reduced[0]) return std::nullopt;
  Index own;
  Shape extents;
  for (size_t each = 0; each < form.shape.size(); ++each) {
    if (form.dimensions[each].*role == 1) continue;
    if (form.dimensions[each].*role != form.shape[each]) return std::nullopt;
    own.push_back(axis(static_cast<int>(each), form.shape[each]));
    extents.push_back(form.shape[each]);
  }
  const Expr row = axis(kMaxAxes - 1, element_count(extents));
  const Expr k = axis(static_cast<int>(form.shape.size()), form.reduced[0]);
  const Expr offset = substitute(value[0], own, unflatten(row, extents));
  const Expr first = substitute(offset, {row, k}, {0, 0});
  const std::optional<int64_t> pitch = (substitute(offset, {row, k}, {1, 0}) - first).as_integer();
  const bool is_matrix = pitch > 0 && !first->reads_memory && offset == first + row * *pitch + k;
  return is_matrix ? pitch : std::nullopt;
}

FactorTraits traits_of(Expr factor, const Group& group, Expr TiledDimension::* role) {
  const TiledForm& form = *group.tiled;
  const std::vector<Expr> reads = find_all(Op::kRead, {&factor, 1});
  const Expr depth = axis(static_cast<int>(form.shape.size()), form.reduced[0]);
  const auto bytes_of = [&](int64_t slot) { return static_cast<double>(group.slots[slot].max_bytes()); };
  FactorTraits traits{!factor->has_symbol, false, false, 0, operation_count({&factor, 1})};
  std::set<int64_t> slots;
  for (const Expr access : reads) slots.insert(access->payload);
  for (const int64_t slot : slots) {
    traits.is_fixed &= group.slots[slot].is_fixed;
    traits.bytes += bytes_of(slot);
  }
  if (reads.empty()) return traits;
  // A table of subscripts may be larger than what it gathers.
  const Expr offset = std::ranges::max(reads, {}, [&](Expr access) {
    return std::pair(access[0]->reads_memory, bytes_of(access->payload));
  })[0];
  traits.along_depth = substitute(offset, depth, 1) - substitute(offset, depth, 0) == 1;
  if (form.dimensions.back().window && !traits.along_depth) {
    const Expr last = axes_over(form.shape).back();
    traits.stride = (substitute(offset, last, 1) - substitute(offset, last, 0)).as_integer().value_or(1);
  }

  const int lanes = 16 / size_of(form.operand_type);
  const MaskedFactor masked(factor);
  const Expr value = masked.value.is(Op::kCast) ? masked.value[0] : masked.value;
  if (form.arithmetic != Arithmetic::kNarrow || !value.is(Op::kRead) || value->stored != form.operand_type ||
      !divide_exactly(form.reduced[0], lanes))
    return traits;
  const Expr lane = axis(kMaxAxes - 1, lanes);
  Rewriter in_chunks;
  in_chunks.replace(depth, axis(kMaxAxes - 2, form.reduced[0] / lanes) * lanes + lane);
  const Expr first = in_chunks(value[0]) - lane;
  traits.can_be_copied =
      !in_chunks(masked.mask).depends_on(lane) && !first.depends_on(lane) && divide_exactly(first, lanes);
  if (traits.can_be_copied) traits.pitch = pitch_of(factor, form, role);
  return traits;
}

// Every choice of one tap from each list.
std::vector<std::vector<int>> with_each_tap(const std::vector<std::vector<int>>& chosen,
                                            const SlidingWindow& window, int phase) {
  std::vector<std::vector<int>> longer;
  for (const std::vector<int>& earlier : chosen) {
    for (int tap = 0; tap < std::ssize(window.taps); ++tap) {
      if (window.taps[tap].phase == phase) longer.push_back(concatenated(earlier, {tap}));
    }
  }
  return longer;
}

}  // namespace

MaskedFactor::MaskedFactor(Expr factor) : value(factor), mask(boolean(true)) {
  while (value.is(Op::kSelect) && (value[1].is_constant(0) || value[2].is_constant(0))) {
    mask = mask & (value[2].is_constant(0) ? value[0] : logical_not(value[0]));
    value = value[value[2].is_constant(0) ? 1 : 2];
  }
}

TiledProblem::TiledProblem(const Group& whole, int halo_dimensions)
    : group(whole),
      form(*whole.tiled),
      left(traits_of(form.left, whole, &TiledDimension::rows)),
      right(traits_of(form.right, whole, &TiledDimension::columns)),
      lanes(16 / size_of(form.operand_type)),
      pieces(form.arithmetic == Arithmetic::kSplit ? 2 : 1),
      measures(pieces == 2 && form.operand_type == DType::kF16),
      adds_apart(pieces == 2 || (is_float(form.operand_type) && size_of(form.operand_type) == 1)),
      columns(form.count(&TiledDimension::columns)->range.high),
      deepest(max_elements(form.reduced)),
      mean_depth(static_cast<double>(deepest)),
      taps{{{}}} {
  const auto is_whole = [&](const Store& store) {
    return !group.epilogue || store.offset.depends_on(group.epilogue->sweeps.column());
  };
  stores_runs_of_rows =
      !form.columns_are_neighbours && std::ranges::any_of(group.stores_from_tile(), is_whole);
  auto without_halo =
      std::ranges::count_if(form.dimensions, [](const auto& each) { return each.window.has_value(); }) -
      halo_dimensions;
  bool merges = false;
  for (size_t each = 0; each < form.dimensions.size(); ++each) {
    const TiledDimension& dimension = form.dimensions[each];
    const int64_t cell = group.epilogue ? group.epilogue->cell[each] : 1;
    if (dimension.columns != 1) cell_columns = cell;
    if (!dimension.is_row()) continue;
    const bool has_halo = dimension.window && without_halo-- <= 0;
    const bool is_kept = group.summary && !group.summary->is_across && group.summary->cell[each] == 1 &&
                         !dimension.window && cell == 1;
    if (!merges || has_halo || cell > 1 || is_kept != row_groups.back().is_kept)
      row_groups.push_back({.is_kept = is_kept});
    merges = !has_halo && cell == 1;
    RowGroup& rows = row_groups.back();
    rows.members.push_back(each);
    rows.extent = rows.extent * dimension.rows;
    rows.multiple = static_cast<int>(cell / std::gcd(cell, dimension.phases()));
    if (!dimension.window) continue;

    const SlidingWindow& window = *dimension.window;
    const int64_t steps = form.reduced[window.reduced_dimension]->range.high;
    deepest /= steps;
    mean_depth /= static_cast<double>(steps);
    if (has_halo) {
      rows.halo = &window;
      planes *= static_cast<int>(window.planes.size());
      column_tiles *= window.phases;
      for (const auto& chosen : std::exchange(taps, {})) {
        for (int phase = 0; phase < window.phases; ++phase)
          taps.push_back(with_each_tap(chosen, window, phase));
      }
      continue;
    }
    outer_windows.push_back(each);
    variants *= window.phases;
    holds_cells &= window.phases == 1 || cell == 1;
    int64_t most = 0;
    for (int phase = 0; phase < window.phases; ++phase)
      most = std::max(most, std::ssize(window.taps_of(phase)));
    deepest *= most;
    mean_depth *= static_cast<double>(window.taps.size()) / window.phases;
  }
}

TiledLayout::TiledLayout(const TiledProblem& problem, const TiledSchedule& schedule) {
  for (size_t each = 0; each < schedule.box.size(); ++each) {
    positions *= halo.emplace_back(schedule.box[each] + problem.row_groups[each].reach());
    pixels *= schedule.box[each] * problem.row_groups[each].phases();
  }
  // Threads that write neighbouring chunks of one row, and those that lay out the sums, use different banks.
  const auto laid_out = [&](int count, int padded_count, Loading loading, const FactorTraits& traits) {
    if ((loading == Loading::kCopied || loading == Loading::kMapped) && schedule.halo_dimensions == 0 &&
        schedule.chunks % OperandLayout::kChunksInPanel == 0)
      return OperandLayout{true, padded_count};
    return OperandLayout{false, loading != Loading::kStaged && traits.along_depth ? count | 1 : count};
  };
  left = laid_out(positions, schedule.rows(), schedule.left, problem.left);
  right = laid_out(schedule.columns, schedule.columns, schedule.right, problem.right);
  totals_pitch = (pixels + 3) / 8 * 8 + 4;
  const int left_piece = schedule.chunks * problem.planes * left.pitch;
  int furthest = 0;

  for (int tile = 0; tile < problem.column_tiles; ++tile) {
    std::vector<std::pair<int, RightChunk>> halves;
    for (const std::vector<int>& tap : problem.taps[tile]) {
      int plane = 0;
      int shift = 0;
      for (size_t each = 0, next = 0; each < halo.size(); ++each) {
        shift *= halo[each];
        const SlidingWindow* window = problem.row_groups[each].halo;
        if (window == nullptr) continue;
        const SlidingWindow::Tap& own = window->taps[tap[next++]];
        plane = plane * static_cast<int>(window->planes.size()) + own.plane;
        shift += own.shift;
      }
      for (int chunk = 0; chunk < schedule.chunks; ++chunk)
        halves.push_back({left.start_of(plane * schedule.chunks + chunk) + shift, {chunk, &tap}});
    }
    if (schedule.chunks % 2 != 0) std::ranges::sort(halves, {}, &std::pair<int, RightChunk>::first);
    if (halves.size() % 2 != 0)
      halves.push_back({zeros = problem.pieces * left_piece, {-1, halves[0].second.tap}});
    for (size_t each = 0; each < halves.size(); each += 2) {
      steps.push_back({tile, halves[each].first, halves[each + 1].first - halves[each].first,
                       right.start_of(static_cast<int>(right_chunks.size()))});
      right_chunks.insert(right_chunks.end(), {halves[each].second, halves[each + 1].second});
      // compute-sanitizer takes the second half of 64 rows to follow the first, even where they overlap.
      furthest = std::max({furthest, halves[each + 1].first, halves[each].first + 64});
    }
  }
  const int right_piece = static_cast<int>(right_chunks.size()) * right.pitch;
  if (problem.pieces == 2) {
    // The small products come first, while the sums still have room for their digits.
    std::vector<TileStep> small;
    for (const TileStep& step : steps) {
      small.push_back({0, step.left + left_piece, step.between_halves, step.right});
      small.push_back({0, step.left, step.between_halves, step.right + right_piece});
    }
    steps = concatenated(small, steps);
    furthest += left_piece;
  }
  // Rows that only pad the tile read on past the left operand, and must find the right one there.
  const int multiple = left.in_panels || right.in_panels ? 64 : 8;
  right.units = (problem.pieces * right_piece + multiple - 1) / multiple * multiple;
  left.units = std::max(problem.pieces * left_piece + (zeros >= 0 ? left.pitch : 0),
                        schedule.in_patches ? 0 : furthest + schedule.rows() - right.units);
  if (const std::optional<Contraction>& coded = problem.form.coded) {
    const int depth = schedule.chunks * problem.lanes;
    period = coded->group < coded->depth ? static_cast<int>(std::gcd(coded->group, depth)) : depth;
    left.units = schedule.rows() * (depth * coded->bits / 8 + depth / period * 8) / 16;
  }
  staged_left_units = schedule.left == Loading::kMapped ? left_piece : left.units;
  left.units = (left.units + multiple - 1) / multiple * multiple;
}

int TiledLayout::totals_offset(const TiledSchedule& schedule) const {
  return schedule.is_specialised ? schedule.stages * stage_bytes() : 0;
}

int TiledLayout::barriers_offset(const TiledSchedule& schedule) const {
  return std::max(schedule.stages * stage_bytes(),
                  totals_offset(schedule) + 4 * schedule.piece_columns * totals_pitch);
}

}  // namespace fusewright
