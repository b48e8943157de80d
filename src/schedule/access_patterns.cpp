#include "schedule/access_patterns.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "ir/arithmetic.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"

namespace fusewright {
namespace {

bool steps_by_one(Expr offset, Expr direction, int64_t distance = 1) {
  const Expr step = substitute(offset, direction, distance) - substitute(offset, direction, 0);
  return step == 1 || step == -1;
}

bool is_large(const Slot& slot, const Sweeps& sweeps) {
  return 8 * slot.count->range.high >= sweeps.rows->range.high * sweeps.columns->range.high;
}

Contiguity contiguity_along(Expr direction, const Sweeps& sweeps, const std::vector<Slot>& slots) {
  Contiguity found;
  const auto weigh = [&](const Slot& slot, Expr offset) {
    if (!offset.depends_on(direction) || !steps_by_one(offset, direction)) return;
    found.bytes += static_cast<double>(slot.count->range.high) * size_of(slot.dtype);
    if (is_large(slot, sweeps)) found.narrowest = std::min(found.narrowest, size_of(slot.dtype));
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
    const Expr lane = axis(kMaxAxes - 1, 4);
    const Expr first = substitute(access[0], sweeps.row(), axis(kMaxAxes - 2, sweeps.rows) * 4 + lane) - lane;
    const bool is_vector = !first.depends_on(lane) && divide_exactly(first, 4);
    reads[access->payload] += is_large(slots[access->payload], sweeps) && !is_vector ? 1 : 0;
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

int power_of_two_above(int64_t count) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(count, 1, 1 << 20)));
}

double log_distance(double a, double b) { return std::abs(std::log2(a / b)); }

}  // namespace fusewright
