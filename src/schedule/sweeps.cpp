#include "schedule/sweeps.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "ir/arithmetic.h"
#include "ir/interval.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"

namespace fusewright {
namespace {

constexpr int kMostResidentElements = 64;  // Per thread and buffer.

// What the accesses that move the most bytes say about a direction.
struct Contiguity {
  double bytes = 0;    // Of the buffers whose neighbouring elements lie that way.
  int narrowest = 16;  // Their smallest element.
};

Contiguity contiguity_along(Expr direction, const Sweeps& sweeps, const std::vector<Slot>& slots) {
  Contiguity found;
  const auto weigh = [&](const Slot& slot, Expr offset) {
    if (!offset.depends_on(direction) ||
        substitute(offset, direction, 1) - substitute(offset, direction, 0) != 1)
      return;
    found.bytes += static_cast<double>(slot.count->range.high) * size_of(slot.dtype);
    if (8 * slot.count->range.high >= sweeps.rows->range.high * sweeps.columns->range.high)
      found.narrowest = std::min(found.narrowest, size_of(slot.dtype));
  };
  for (const Expr access : find_all(Op::kRead, sweeps.expressions()))
    weigh(slots[access->payload], access[0]);
  for (const Store& store : sweeps.stores) weigh(slots[store.slot], store.offset);
  if (found.narrowest == 16) found.narrowest = 4;
  return found;
}

int power_of_two_above(int64_t count) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(count, 1, 1 << 20)));
}

double log_distance(double a, double b) { return std::abs(std::log2(a / b)); }

// Collects schedules with a guess at how far each is from the best, and gives them back in that order.
class Proposals {
 public:
  Proposals(const Sweeps& sweeps, const std::vector<Slot>& slots, const Target& target)
      : sweeps_(sweeps),
        target_(target),
        rows_(sweeps.rows->range.high),
        columns_(sweeps.columns->range.high),
        by_rows_(contiguity_along(sweeps.row(), sweeps, slots)),
        by_columns_(contiguity_along(sweeps.column(), sweeps, slots)),
        size_(std::ssize(post_order(sweeps.expressions()))) {}

  std::vector<SweepProgram> ranked() {
    const bool prefers_columns = columns_ > 1 && (by_columns_.bytes >= by_rows_.bytes || rows_ == 1);
    // Where the data is split between the directions, or rows are very short, either may win.
    const bool either = columns_ > 1 && rows_ > 1 &&
                        (columns_ <= 32 || 4 * std::min(by_columns_.bytes, by_rows_.bytes) >=
                                               std::max(by_columns_.bytes, by_rows_.bytes));
    for (const bool along_columns : {false, true}) {
      if (along_columns != prefers_columns && !either) continue;
      handicap_ = along_columns != prefers_columns ? 1.2 : 0;
      if (!target_.is_gpu) {
        propose_for_cpu(along_columns);
      } else if (columns_ <= 1) {
        propose_gpu_maps();
      } else {
        along_columns ? propose_gpu_rows() : propose_gpu_columns();
      }
    }
    std::ranges::stable_sort(proposals_, {}, &std::pair<double, SweepProgram>::first);
    std::vector<SweepProgram> programs;
    for (auto& [distance, program] : proposals_) {
      const auto is_same = [&](const SweepProgram& other) { return describe(other) == describe(program); };
      if (std::ranges::none_of(programs, is_same)) programs.push_back(std::move(program));
    }
    return programs;
  }

 private:
  void propose(double distance, const SweepSchedule& schedule) {
    proposals_.push_back({distance + handicap_, {sweeps_, schedule}});
  }

  // The lanes that fill a 16-byte access, and half as many, as far as the extent divides.
  std::vector<std::pair<int, double>> gpu_lane_choices(Expr extent, const Contiguity& contiguity) const {
    int lanes = std::min(16 / contiguity.narrowest, size_ > 400 ? 2 : 8);
    while (lanes > 1 && !divide_exactly(extent, lanes)) lanes /= 2;
    if (lanes == 1) return {{1, 0}};
    return {{lanes, 0}, {lanes / 2, 0.9}, {1, 1.9}};
  }

  // Too few threads leave the card idle.
  double underfill(double threads) const {
    return std::max(0.0, std::log2(512.0 * target_.processors / threads));
  }

  void propose_gpu_maps() {
    for (const auto& [lanes, distance] : gpu_lane_choices(sweeps_.rows, by_rows_)) {
      const int wanted_repeats = size_ > 100 ? 1 : std::max(1, 16 / by_rows_.narrowest / lanes);
      for (const int threads : {128, 256, 512}) {
        for (const int repeats : {1, 2, 4, 8}) {
          if (repeats > 2 * wanted_repeats ||
              (repeats > 1 && rows_ / lanes / repeats < int64_t{threads} * target_.processors))
            continue;
          propose(distance + 0.5 * log_distance(threads, 256) + 0.7 * log_distance(repeats, wanted_repeats),
                  {.lanes = lanes, .row_threads = threads, .repeats = repeats});
        }
      }
    }
  }

  void propose_with_residency(double distance, SweepSchedule schedule) {
    const int64_t held =
        ceil_divide(columns_, schedule.column_threads) * (schedule.along_columns ? 1 : schedule.lanes);
    const bool sweeps_again =
        sweeps_.reductions.size() > 1 || std::ranges::any_of(sweeps_.stores, [&](const Store& store) {
          return store.offset.depends_on(sweeps_.column()) && store.value->has_variable;
        });
    const int threads = schedule.row_threads * schedule.column_threads;
    if (sweeps_again && held <= kMostResidentElements && held * threads <= 32768) {
      schedule.resident = true;
      propose(distance, schedule);
      schedule.resident = false;
    }
    propose(distance + (sweeps_again ? 1.5 : 0), schedule);
  }

  void propose_gpu_rows() {
    for (const auto& [lanes, distance] : gpu_lane_choices(sweeps_.columns, by_columns_)) {
      const int64_t vectors = columns_ / lanes;
      for (int threads = 1; threads <= std::min(1024, power_of_two_above(vectors)); threads *= 2) {
        if (threads < 32 && vectors > 16 * threads) continue;
        const double trips = static_cast<double>(ceil_divide(vectors, threads));
        const double fit = 0.4 * log_distance(trips, 4) + (threads == 1024 ? 0.5 : 0) +
                           0.6 * underfill(static_cast<double>(rows_) * threads);
        for (const int block : {128, 256}) {
          const int row_threads =
              std::clamp(block / threads, 1, std::max(power_of_two_above(rows_), 32 / std::min(threads, 32)));
          propose_with_residency(distance + fit + (block == 128 ? 0.6 : 0),
                                 {true, lanes, row_threads, threads});
        }
      }
    }
  }

  void propose_gpu_columns() {
    for (const auto& [lanes, distance] : gpu_lane_choices(sweeps_.rows, by_rows_)) {
      const int64_t vectors = rows_ / lanes;
      for (const auto& [across, down] :
           {std::pair{256, 1}, {128, 2}, {64, 4}, {32, 8}, {16, 16}, {8, 32}, {32, 32}, {8, 128}}) {
        if (down > 1 && (down > columns_ / 2)) continue;
        const double blocks = static_cast<double>(ceil_divide(vectors, across));
        const double spread = std::max(0.0, std::log2(2 * target_.processors / blocks));
        propose_with_residency(0.5 * distance + 0.1 * std::log2(down) + 0.5 * spread +
                                   0.5 * underfill(static_cast<double>(vectors) * down),
                               {false, lanes, across, down});
      }
    }
  }

  // The shortest run of rows, of a useful length, along which no subscript wraps around.
  std::optional<int64_t> innermost_extent() const {
    std::optional<int64_t> shortest;
    for (const Expr expr : post_order(sweeps_.expressions())) {
      const bool splits_row = (expr.is(Op::kFloorDiv) || expr.is(Op::kMod)) && expr[0] == sweeps_.row();
      const int64_t extent = splits_row ? expr[1].as_integer().value_or(0) : 0;
      if (extent >= 8 && divide_exactly(sweeps_.rows, extent))
        shortest = std::min(extent, shortest.value_or(extent));
    }
    return shortest;
  }

  void propose_for_cpu(bool along_columns) {
    const int64_t extent = along_columns ? columns_ : rows_;
    const int vector = target_.vector_bytes / 4;
    const bool serial = rows_ * columns_ * size_ < 100'000;
    // Several vectors hide an addition's latency; down the columns, they also use whole cache lines.
    const int wanted =
        std::min(along_columns || columns_ == 1 ? 4 * vector : 256, power_of_two_above(extent + 1) / 2);
    const std::optional<int64_t> inner = columns_ == 1 ? innermost_extent() : std::nullopt;
    for (const int lanes :
         {wanted, std::min(wanted, vector), std::min(wanted, 4 * vector), std::max(1, wanted / 2)}) {
      const double ragged = inner && *inner % lanes != 0 ? 3 : 0;
      const bool starves_cores = !along_columns && !serial && rows_ / lanes < target_.processors;
      propose(0.5 * log_distance(lanes, wanted) + ragged + (starves_cores ? 4 : 0),
              {.along_columns = along_columns, .lanes = lanes, .serial = serial});
      if (inner && lanes <= *inner && rows_ / *inner >= target_.processors) {
        const double tail = static_cast<double>(*inner % lanes) * vector / static_cast<double>(*inner);
        proposals_.push_back({0.3 + 0.2 * log_distance(lanes, wanted) + tail,
                              {sweeps_.folded_into_columns(*inner),
                               {.along_columns = true, .lanes = lanes, .serial = serial}}});
      }
    }
  }

  const Sweeps& sweeps_;
  const Target& target_;
  const int64_t rows_;
  const int64_t columns_;
  const Contiguity by_rows_;
  const Contiguity by_columns_;
  const int64_t size_;
  double handicap_ = 0;
  std::vector<std::pair<double, SweepProgram>> proposals_;
};

}  // namespace

std::vector<SweepProgram> sweep_programs(const Sweeps& sweeps, const std::vector<Slot>& slots,
                                         const Target& target) {
  if (sweeps.rows->range.high == 0) return {{sweeps, {}}};
  return Proposals(sweeps, slots, target).ranked();
}

std::string describe(const SweepProgram& program) {
  const SweepSchedule& schedule = program.schedule;
  const char* kind = program.sweeps.columns == 1 ? "map" : schedule.along_columns ? "rows" : "columns";
  std::string text = fmt::format("{} lanes={}", kind, schedule.lanes);
  if (schedule.row_threads * schedule.column_threads > 1)
    text += fmt::format(" threads={}x{}", schedule.row_threads, schedule.column_threads);
  if (schedule.repeats > 1) text += fmt::format(" repeats={}", schedule.repeats);
  return text + (schedule.resident ? " resident" : "") + (schedule.serial ? " serial" : "");
}

}  // namespace fusewright
