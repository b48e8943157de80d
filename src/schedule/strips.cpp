#include "schedule/strips.h"

#include <algorithm>
#include <set>

#include "ir/arithmetic.h"
#include "ir/interval.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "ir/shape.h"

namespace fusewright {
namespace {

constexpr int64_t kMostReadsOfStrip = 400;
constexpr int64_t kNarrowestStripsOfMaps = 32;
constexpr int64_t kMostTapsWrittenOut = 128;
constexpr int64_t kLargestWholeWindow = 25;  // Whose taps across the strip are written out too.
constexpr int64_t kLargestOperand = 150;     // In subexpressions.
constexpr int64_t kMostTermsOfStep = 640;

// One of the subscripts that an axis runs over. In an image's lines, `unit` is the width.
struct Digit {
  int64_t unit;
  int64_t count;
};

// From the innermost outwards, as far as the axis is divided by constants.
std::vector<Digit> digits_of(Expr whole, Expr extent, const Sweeps& sweeps) {
  std::set<int64_t> units = {1};
  for (const Expr expr : post_order(sweeps.expressions())) {
    if (!expr.is(Op::kFloorDiv) && !expr.is(Op::kMod)) continue;
    const bool is_inner = expr[0].is(Op::kFloorDiv) && expr[0][0] == whole;
    if (expr[0] != whole && !is_inner) continue;
    const int64_t unit = (is_inner ? expr[0][1] * expr[1] : expr[1]).as_integer().value_or(0);
    if (unit > 1 && divide_exactly(extent, unit)) units.insert(unit);
  }
  if (const auto all = extent.as_integer()) units.insert(*all);
  std::vector<Digit> digits;
  for (auto unit = units.begin(), next = std::next(unit); next != units.end(); unit = next++) {
    if (*next % *unit == 0) digits.push_back({*unit, *next / *unit});
  }
  return digits;
}

int64_t reads_in(const Sweeps& sweeps) { return std::ssize(find_all(Op::kRead, sweeps.expressions())); }

// Where a strip begins. Clamped at once, its first line would hide that its neighbours' windows overlap.
Index corner_of_strip(const Sweeps& sweeps, Digit lines, int height) {
  return {axis(kMaxAxes - 1, sweeps.rows / (lines.unit * lines.count)),
          axis(kMaxAxes - 2, lines.count - height + 1), axis(kMaxAxes - 3, lines.unit)};
}

// A copy of the work for each line of a strip, over its corner.
Sweeps stacked(const Sweeps& sweeps, Digit lines, int height) {
  const Index corner = corner_of_strip(sweeps, lines, height);
  Sweeps strips{.columns = sweeps.columns};
  int64_t variables = 0;
  for (int line = 0; line < height; ++line) {
    Sweeps own = sweeps;
    Rewriter in_line;
    in_line.replace(sweeps.row(), (corner[0] * lines.count + corner[1] + line) * lines.unit + corner[2]);
    for (Reduction& reduction : own.reductions) {
      for (Expr& result : reduction.results) {
        const Expr renamed = variable(variables++, result->dtype);
        in_line.replace(result, renamed);
        result = renamed;
      }
    }
    own.rewrite(std::ref(in_line));
    strips.reductions = concatenated(std::move(strips.reductions), own.reductions);
    strips.stores = concatenated(std::move(strips.stores), own.stores);
  }
  return strips;
}

// Gives each stack a row.
Sweeps placed(Sweeps strips, const Sweeps& sweeps, Digit lines, int height) {
  const Shape extents = {sweeps.rows / (lines.unit * lines.count), ceil_divide(lines.count, height),
                         lines.unit};
  strips.rows = element_count(extents);
  Index place = unflatten(strips.row(), extents);
  place[1] = minimum(place[1] * height, lines.count - height);
  strips.rewrite(Rewriter().replace(corner_of_strip(sweeps, lines, height), place));
  return strips;
}

// The same reductions, with each column taking in all of a digit. With no other column, they are a map.
Sweeps written_out(const Sweeps& sweeps, Digit taps) {
  Sweeps shorter = sweeps;
  shorter.columns = sweeps.columns / taps.count;
  const Expr first = shorter.column() / taps.unit * taps.unit * taps.count + shorter.column() % taps.unit;
  Rewriter results;
  for (Reduction& reduction : shorter.reductions) {
    std::vector<Expr> state;
    for (int64_t tap = 0; tap < taps.count; ++tap) {
      const auto operands = Rewriter().replace(sweeps.column(), first + tap * taps.unit)(reduction.operands);
      state = tap == 0 ? operands : reduction.monoid.apply(state, operands);
    }
    reduction.operands = state;
    results.replace(reduction.results, state);
  }
  if (shorter.columns != 1) return shorter;
  shorter.reductions.clear();
  shorter.rewrite(std::ref(results));
  return shorter;
}

bool reduces_in_one_pass(const Sweeps& sweeps) {
  const std::vector<Expr> operands = Sweeps{.reductions = sweeps.reductions}.expressions();
  const auto is_per_row = [&](const Store& store) { return !store.offset.depends_on(sweeps.column()); };
  return !sweeps.reductions.empty() && !sweeps.scans && !sweeps.scatters && sweeps.columns.as_integer() &&
         std::ranges::none_of(operands, [](Expr operand) { return operand->has_variable; }) &&
         std::ranges::all_of(sweeps.stores, is_per_row) &&
         std::ssize(post_order(operands)) <= kLargestOperand;
}

// Whether a read that follows both digits is made again by the next line, at another tap.
bool slides(const Sweeps& sweeps, Digit lines, Digit taps) {
  const auto offset_at = [&](Expr access, int64_t row, int64_t tap) {
    return substitute(access[0], {sweeps.row(), sweeps.column()}, {row * lines.unit, tap * taps.unit});
  };
  return std::ranges::any_of(find_all(Op::kRead, sweeps.expressions()), [&](Expr access) {
    const Expr start = offset_at(access, 0, 0);
    const int64_t per_line = (offset_at(access, 1, 0) - start).as_integer().value_or(0);
    const int64_t per_tap = (offset_at(access, 0, 1) - start).as_integer().value_or(0);
    return per_line != 0 && per_tap != 0 && per_line % per_tap == 0 &&
           2 * std::abs(per_line / per_tap) < taps.count;
  });
}

Digit taps_to_write_out(Digit taps) {
  if (taps.unit * taps.count <= kLargestWholeWindow) return {1, taps.unit * taps.count};
  int64_t run = std::min(taps.count, kMostTapsWrittenOut);
  while (taps.count % run != 0) --run;
  return {taps.unit, run};
}

std::vector<ReducedStrips> strips_along(const Sweeps& sweeps, Digit lines, Digit taps) {
  const Sweeps shorter = written_out(sweeps, taps);
  std::vector<ReducedStrips> found;
  for (const int64_t tallest : {8, 4}) {
    const int64_t count = ceil_divide(lines.count, tallest);
    const auto height = static_cast<int>(ceil_divide(lines.count, count));
    if (height * taps.count > kMostTermsOfStep || (!found.empty() && found[0].height == height)) continue;
    const Sweeps strips = stacked(shorter, lines, height);
    const double share =
        static_cast<double>(reads_in(strips) * count) / static_cast<double>(reads_in(shorter) * lines.count);
    // Along memory, neighbouring threads are a strip apart, so each read touches more cache lines.
    const double cost = lines.unit == 1 ? share * (height + 1) / 3 : share;
    if (cost < 0.7) found.push_back({placed(strips, sweeps, lines, height), height, cost});
  }
  return found;
}

}  // namespace

std::optional<Sweeps> in_strips(const Sweeps& sweeps, int height) {
  if (sweeps.columns != 1 || sweeps.scatters || !sweeps.reductions.empty()) return std::nullopt;
  const int64_t reads = reads_in(sweeps);
  if (reads < 3 || reads * height > kMostReadsOfStrip) return std::nullopt;
  for (const Digit lines : digits_of(sweeps.row(), sweeps.rows, sweeps)) {
    if (lines.count < height || lines.unit < kNarrowestStripsOfMaps) continue;
    const Sweeps strips = stacked(sweeps, lines, height);
    if (reads_in(strips) <= 7 * height * reads / 10) return placed(strips, sweeps, lines, height);
  }
  return std::nullopt;
}

std::vector<ReducedStrips> reductions_in_strips(const Sweeps& sweeps) {
  if (!reduces_in_one_pass(sweeps)) return {};
  std::vector<Digit> directions = digits_of(sweeps.row(), sweeps.rows, sweeps);
  // Strips along memory are the last resort.
  std::ranges::stable_partition(directions, [](Digit lines) { return lines.unit > 1; });
  for (const Digit lines : directions) {
    for (const Digit taps : digits_of(sweeps.column(), sweeps.columns, sweeps)) {
      if (!slides(sweeps, lines, taps)) continue;
      std::vector<ReducedStrips> found = strips_along(sweeps, lines, taps_to_write_out(taps));
      if (!found.empty()) return found;
    }
  }
  return {};
}

}  // namespace fusewright
