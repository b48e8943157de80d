#include "schedule/access_patterns.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "ir/arithmetic.h"
#include "ir/interval.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "ir/shape.h"

namespace fusewright {
namespace {

constexpr int64_t kBytesThatLeaveTheCache = 4 << 20;
constexpr int64_t kLongestNearStep = 4;  // As a pool's stride is.

bool steps_by_one(Expr offset, Expr direction, int64_t distance) {
  const Expr step = substitute(offset, direction, distance) - substitute(offset, direction, 0);
  return step == 1 || step == -1;
}

bool is_large(const Slot& slot, const Sweeps& sweeps) {
  return 8 * slot.count->range.high >= sweeps.rows->range.high * sweeps.columns->range.high;
}

bool is_vector(Expr offset, Expr direction, int lanes) {
  const Expr lane = axis(kMaxAxes - 1, lanes);
  const Expr own = substitute(offset, direction, axis(kMaxAxes - 2, direction[0] / lanes) * lanes + lane);
  const auto starts_vector = [&](Expr first) {
    return !first.depends_on(lane) && divide_exactly(first, lanes);
  };
  return starts_vector(own - lane) || starts_vector(own + lane - (lanes - 1));
}

Contiguity contiguity_along(Expr direction, const Sweeps& sweeps, const std::vector<Slot>& slots) {
  Contiguity found;
  int64_t largest = 0;
  const auto weigh = [&](const Slot& slot, Expr offset) {
    const int64_t step =
        (substitute(offset, direction, 1) - substitute(offset, direction, 0)).as_integer().value_or(0);
    if (!offset.depends_on(direction) || step == 0 || std::abs(step) > kLongestNearStep) return;
    found.bytes +=
        static_cast<double>(slot.count->range.high) * size_of(slot.dtype) / static_cast<double>(step * step);
    if (is_large(slot, sweeps)) found.narrowest = std::min(found.narrowest, size_of(slot.dtype));
    if (slot.count->range.high < largest) return;
    if (std::exchange(largest, slot.count->range.high) < slot.count->range.high) found.widest_vector = 1;
    while (found.widest_vector < 16 && direction->range.high + 1 >= 2 * found.widest_vector &&
           is_vector(offset, direction, 2 * found.widest_vector))
      found.widest_vector *= 2;
  };
  for (const Expr access : find_all(Op::kRead, sweeps.expressions()))
    weigh(slots[access->payload], access[0]);
  for (const Store& store : sweeps.stores) weigh(slots[store.slot], store.offset);
  if (found.narrowest == 16) found.narrowest = 4;
  return found;
}

}  // namespace

AccessPattern::AccessPattern(const Sweeps& sweeps, const std::vector<Slot>& slots)
    : by_rows(contiguity_along(sweeps.row(), sweeps, slots)),
      by_columns(contiguity_along(sweeps.column(), sweeps, slots)) {
  const int64_t rows = sweeps.rows->range.high;
  const int64_t columns = sweeps.columns->range.high;
  const auto [fewer, more] = std::minmax(by_columns.bytes, by_rows.bytes);
  prefers_columns = columns > 1 && (by_columns.bytes >= by_rows.bytes || rows == 1);
  either_may_win = columns > 1 && rows > 1 && (columns <= 32 || 4 * fewer >= more);
  std::vector<int> reads(slots.size());
  for (const Expr access : find_all(Op::kRead, sweeps.expressions())) {
    const bool is_scalar = rows < 4 || !is_vector(access[0], sweeps.row(), 4);
    reads[access->payload] += is_large(slots[access->payload], sweeps) && is_scalar ? 1 : 0;
  }
  reads_windows = std::ranges::any_of(reads, [](int count) { return count > 3; });
  const auto is_later = [&](Expr value) { return value->has_variable && value.depends_on(sweeps.column()); };
  sweeps_again = !sweeps.scans && std::ranges::any_of(sweeps.expressions(), is_later);
}

std::optional<int64_t> transposed_stride(const Sweeps& sweeps, const std::vector<Slot>& slots) {
  if (sweeps.columns != 1 || sweeps.scatters) return std::nullopt;
  for (const Expr access : find_all(Op::kRead, sweeps.expressions())) {
    const Expr offset = access[0];
    const int64_t step =
        (substitute(offset, sweeps.row(), 1) - substitute(offset, sweeps.row(), 0)).as_integer().value_or(0);
    if (!is_large(slots[access->payload], sweeps) || std::abs(step) < 8) continue;
    for (const Expr quotient : find_all(Op::kFloorDiv, {&offset, 1})) {
      const int64_t stride = quotient[0] == sweeps.row() ? quotient[1].as_integer().value_or(0) : 0;
      if (stride >= 8 && divide_exactly(sweeps.rows, stride) && steps_by_one(offset, sweeps.row(), stride))
        return stride;
    }
  }
  return std::nullopt;
}

Sweeps in_tiles(const Sweeps& sweeps, int64_t stride, const std::vector<int>& runs) {
  const std::array<Expr, 2> extents = {stride / runs[0], sweeps.rows / stride};
  std::array<int64_t, 2> tile = {1, 1};
  for (size_t each = 1; each < runs.size(); ++each) tile[each % 2] *= runs[each];
  const Expr tiles_across = ceil_div(extents[0], tile[0]);
  Sweeps tiled = sweeps;
  tiled.rows = tiles_across * ceil_div(extents[1], tile[1]) * (runs[0] * tile[0] * tile[1]);

  std::array<Expr, 2> place = {0, 0};
  std::array<int64_t, 2> weight = {1, 1};
  Expr rest = tiled.row() / runs[0];
  for (size_t each = 1; each < runs.size(); rest = rest / runs[each++]) {
    place[each % 2] = place[each % 2] + rest % runs[each] * weight[each % 2];
    weight[each % 2] *= runs[each];
  }
  const Expr across = minimum(place[0] + rest % tiles_across * tile[0], extents[0] - 1);
  const Expr down = minimum(place[1] + rest / tiles_across * tile[1], extents[1] - 1);
  tiled.rewrite(Rewriter().replace(sweeps.row(), down * stride + across * runs[0] + tiled.row() % runs[0]));
  return tiled;
}

std::optional<int64_t> broadcast_period(const Sweeps& sweeps, const std::vector<Slot>& slots) {
  if (sweeps.columns != 1 || sweeps.scatters) return std::nullopt;
  for (const Expr access : find_all(Op::kRead, sweeps.expressions())) {
    const int64_t period =
        access[0].is(Op::kMod) && access[0][0] == sweeps.row() ? access[0][1].as_integer().value_or(0) : 0;
    if (period * size_of(slots[access->payload].dtype) >= kBytesThatLeaveTheCache &&
        divide_exactly(sweeps.rows, period))
      return period;
  }
  return std::nullopt;
}

int rows_sharing_broadcast(const Sweeps& sweeps, int64_t period) {
  const int64_t repeats = sweeps.rows->range.high / period;
  return static_cast<int>(ceil_divide(repeats, ceil_divide(repeats, 64)));
}

std::optional<int64_t> innermost_extent(const Sweeps& sweeps) {
  std::optional<int64_t> shortest;
  for (const Expr expr : post_order(sweeps.expressions())) {
    const bool splits_row = (expr.is(Op::kFloorDiv) || expr.is(Op::kMod)) && expr[0] == sweeps.row();
    const int64_t extent = splits_row ? expr[1].as_integer().value_or(0) : 0;
    if (extent >= 8 && divide_exactly(sweeps.rows, extent))
      shortest = std::min(extent, shortest.value_or(extent));
  }
  return shortest;
}

Sweeps in_whole_runs(const Sweeps& sweeps, int64_t period, int lanes) {
  const Shape extents = {sweeps.rows / period, ceil_divide(period, lanes), lanes};
  Sweeps runs = sweeps;
  runs.rows = element_count(extents);
  const Index place = unflatten(runs.row(), extents);
  runs.rewrite(Rewriter().replace(sweeps.row(),
                                  place[0] * period + minimum(place[1] * lanes, period - lanes) + place[2]));
  return runs;
}

int power_of_two_above(int64_t count) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(count, 1, 1 << 20)));
}

double log_distance(double a, double b) { return std::abs(std::log2(a / b)); }

}  // namespace fusewright
