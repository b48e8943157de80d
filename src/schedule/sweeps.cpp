#include "schedule/sweeps.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "ir/arithmetic.h"
#include "ir/interval.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "schedule/access_patterns.h"
#include "schedule/strips.h"

namespace fusewright {
namespace {

constexpr int kMostResidentElements = 64;  // Per thread and buffer.
constexpr int kSpareRegisters = 24;

// Collects schedules with a guess at how far each is from the best, and gives them back in that order.
class Proposals {
 public:
  Proposals(const Sweeps& sweeps, const std::vector<Slot>& slots, const Target& target)
      : sweeps_(sweeps),
        target_(target),
        rows_(sweeps.rows->range.high),
        columns_(sweeps.columns->range.high),
        pattern_(sweeps, slots),
        transposed_stride_(transposed_stride(sweeps, slots)),
        broadcast_period_(broadcast_period(sweeps, slots)),
        size_(std::ssize(post_order(sweeps.expressions()))) {}

  std::vector<SweepProgram> ranked() {
    for (const bool along_columns : {false, true}) {
      if (along_columns != pattern_.prefers_columns && !pattern_.either_may_win) continue;
      handicap_ = along_columns != pattern_.prefers_columns || transposed_stride_ ? 1.2 : 0;
      if (!target_.is_gpu) {
        propose_for_cpu(along_columns);
      } else if (columns_ <= 1) {
        propose_gpu_maps();
      } else {
        along_columns ? propose_gpu_rows() : propose_gpu_columns();
      }
    }
    if (transposed_stride_) propose_transposing_maps();
    if (target_.is_gpu && !transposed_stride_) propose_reusing_maps();
    if (target_.is_gpu) propose_reductions_in_strips();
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
    // Lanes that are read one by one only scatter a warp's accesses.
    if (contiguity.bytes > 0 && contiguity.widest_vector == 1)
      return {{lanes, 1.4}, {lanes / 2, 0.6}, {1, 0}};
    return {{lanes, 0}, {lanes / 2, 0.9}, {1, 1.9}};
  }

  // Too few threads leave the card idle.
  double underfill(double threads) const {
    return std::max(0.0, std::log2(512.0 * target_.processors / threads));
  }

  void propose_gpu_maps() {
    for (auto [lanes, distance] : gpu_lane_choices(sweeps_.rows, pattern_.by_rows)) {
      if (pattern_.reads_windows) distance = 0.5 * log_distance(lanes, 1.3);
      const int wanted_repeats = pattern_.reads_windows ? 2
                                 : size_ > 100          ? 1
                                               : std::max(1, 16 / pattern_.by_rows.narrowest / lanes);
      for (const int threads : {128, 256, 512}) {
        for (const int repeats : {1, 2, 4, 8}) {
          if (repeats > 2 * wanted_repeats ||
              (repeats > 1 && rows_ / lanes / repeats < int64_t{threads} * target_.processors))
            continue;
          propose(distance + (pattern_.reads_windows ? 0.9 : 0.5) * log_distance(threads, 256) +
                      0.7 * log_distance(repeats, wanted_repeats),
                  {.lanes = lanes, .row_threads = threads, .repeats = repeats});
        }
      }
    }
  }

  void propose_with_residency(double distance, SweepSchedule schedule) {
    const int64_t held =
        ceil_divide(columns_, schedule.column_threads) * (schedule.along_columns ? 1 : schedule.lanes);
    const int threads = schedule.row_threads * schedule.column_threads / schedule.cluster;
    const int64_t most = schedule.cluster > 1
                             ? (65536 / 2 / threads - kSpareRegisters) * 4 / pattern_.by_columns.narrowest
                             : kMostResidentElements;
    if (pattern_.sweeps_again && held <= most && held * threads <= kLongestRowOfOneBlock) {
      schedule.resident = true;
      // Long arithmetic on many held elements leaves too few registers.
      const bool is_crowded = !schedule.along_columns && size_ > 60 && held > 32;
      propose(distance + (is_crowded ? 0.6 : 0), schedule);
      schedule.resident = false;
    }
    propose(distance + (pattern_.sweeps_again ? 1.5 : 0), schedule);
  }

  void propose_gpu_rows() {
    for (const auto& [lanes, distance] : gpu_lane_choices(sweeps_.columns, pattern_.by_columns)) {
      const int64_t vectors = columns_ / lanes;
      for (int threads = 1; threads <= std::min(1024, power_of_two_above(vectors)); threads *= 2) {
        if (threads < 32 && vectors > 16 * threads) continue;
        const double trips = static_cast<double>(ceil_divide(vectors, threads));
        const double fit = 0.4 * log_distance(trips, 4) +
                           (threads == 1024 || (threads == 512 && pattern_.sweeps_again) ? 0.5 : 0) +
                           (threads > 256 && lanes == 1 && pattern_.sweeps_again ? 0.5 : 0) +
                           0.6 * underfill(static_cast<double>(rows_) * threads);
        for (const int block : {128, 256}) {
          const int row_threads =
              std::clamp(block / threads, 1, std::max(power_of_two_above(rows_), 32 / std::min(threads, 32)));
          propose_with_residency(distance + fit + (block == 128 ? 0.6 : 0),
                                 {true, lanes, row_threads, threads});
        }
      }
      if (!sweeps_.scans) propose_clusters(lanes, distance);
    }
  }

  // Several blocks share a row if one cannot hold it, or if there are too few rows to go round.
  void propose_clusters(int lanes, double distance) {
    const bool is_too_long = pattern_.sweeps_again && 2 * columns_ > kLongestRowOfOneBlock;
    for (int cluster = 2; cluster <= target_.largest_cluster; cluster *= 2) {
      if (!is_too_long && rows_ * cluster > 8 * target_.processors) continue;
      for (const int threads : {256, 512}) {
        const double each = static_cast<double>(columns_) / (cluster * threads);
        if (each < 8) continue;
        propose_with_residency(
            distance + 0.3 * log_distance(each, 32) + (threads == 512 ? 0.2 : 0) +
                0.6 * underfill(static_cast<double>(rows_) * cluster * threads),
            {.along_columns = true, .lanes = lanes, .column_threads = cluster * threads, .cluster = cluster});
      }
    }
  }

  // A warp's loads and its stores both use whole sectors, and a core's use whole cache lines.
  void propose_transposing_maps() {
    const int bytes = pattern_.by_rows.narrowest;
    int lanes = target_.is_gpu ? std::min(16 / bytes, 8) : 16;
    while (*transposed_stride_ % lanes != 0) lanes /= 2;
    const auto propose_tiles = [&](double distance, const std::vector<int>& runs, int threads) {
      proposals_.push_back({distance,
                            {in_tiles(sweeps_, *transposed_stride_, runs),
                             {.lanes = lanes, .row_threads = threads, .serial = is_small()},
                             runs}});
    };
    if (!target_.is_gpu) {
      propose_tiles(0, {lanes, 64 / bytes, 64 / lanes, 4}, 1);
      return propose_tiles(0.5, {lanes, 64}, 1);
    }
    const int down = std::clamp(32 / bytes, 4, 16);
    propose_tiles(0, {lanes, down, 32 / down, 4, 2}, 256);
    propose_tiles(0.4, {lanes, down, 32 / down, 4, 4}, 512);
    propose_tiles(0.6, {lanes, 1, 4, 32, 2}, 256);
  }

  // Orders in which what one row has read serves others too, from registers or from the cache.
  void propose_reusing_maps() {
    const auto lanes_for = [&](Expr extent) {
      return pattern_.reads_windows ? 1 : gpu_lane_choices(extent, pattern_.by_rows)[0].first;
    };
    if (broadcast_period_) {
      const int lanes = lanes_for(*broadcast_period_);
      const std::vector runs = {lanes, 1, 1024, rows_sharing_broadcast(sweeps_, *broadcast_period_)};
      proposals_.push_back(
          {-0.1, {in_tiles(sweeps_, *broadcast_period_, runs), {.lanes = lanes, .row_threads = 256}, runs}});
    }
    for (const int height : {2, 4, 8}) {
      const std::optional<Sweeps> strips = in_strips(sweeps_, height);
      if (!strips) continue;
      const int lanes = lanes_for(strips->rows);
      const double distance = 0.3 * log_distance(height * lanes, lanes > 1 ? 16 : 5) - 0.3 +
                              underfill(static_cast<double>(strips->rows->range.high) / lanes / 2);
      proposals_.push_back({distance, {*strips, {.lanes = lanes, .row_threads = 256}, {1, height}}});
    }
  }

  void propose_reductions_in_strips() {
    for (const auto& [strips, height, cost] : reductions_in_strips(sweeps_)) {
      const auto rows = static_cast<double>(strips.rows->range.high);
      for (const int down : {1, 4, 8, 16, 32}) {
        if (down > 1 && 2 * down > strips.columns->range.high) continue;
        const double distance = std::log2(cost) + 0.15 * std::log2(down) + 0.8 * underfill(rows * down);
        const SweepSchedule schedule = {.row_threads = 256 / down, .column_threads = down, .unrolls = false};
        proposals_.push_back({distance, {strips, schedule, {1, height}}});
      }
    }
  }

  bool is_small() const { return !target_.is_gpu && rows_ * columns_ * size_ < 100'000; }

  void propose_gpu_columns() {
    // Only vectors can stay in registers from one sweep to the next.
    const int widest = pattern_.by_rows.widest_vector;
    const bool is_limited = pattern_.sweeps_again && widest > 1 && divide_exactly(sweeps_.rows, widest);
    const Expr extent = is_limited ? Expr(widest) : sweeps_.rows;
    for (const auto& [lanes, distance] : gpu_lane_choices(extent, pattern_.by_rows)) {
      const int64_t vectors = rows_ / lanes;
      for (const auto& [across, down] : {std::pair{256, 1},
                                         {64, 1},
                                         {128, 2},
                                         {64, 4},
                                         {32, 8},
                                         {16, 16},
                                         {8, 32},
                                         {32, 32},
                                         {8, 128},
                                         {512, 1},
                                         {1024, 1}}) {
        if (down > 1 && (down > columns_ / 2 || sweeps_.scans)) continue;
        const double blocks = static_cast<double>(ceil_divide(vectors, across));
        const double spread = std::max(0.0, std::log2(2 * target_.processors / blocks));
        // Where rows are not aligned, each end of a block's run wastes part of a cache line, unless the
        // blocks are so large that neighbours keep pace and share it.
        const bool is_ragged = pattern_.by_rows.widest_vector == 1 && rows_ > 2048 * target_.processors;
        const double ends = is_ragged      ? (across * down < 1024 || lanes == 1 ? 1.5 : 0)
                            : across > 256 ? 0.3
                                           : 0;
        propose_with_residency(0.5 * distance + 0.1 * std::log2(down) + 0.5 * spread + ends +
                                   0.5 * underfill(static_cast<double>(vectors) * down),
                               {false, lanes, across, down});
      }
    }
  }

  void propose_for_cpu(bool along_columns) {
    const int64_t extent = along_columns ? columns_ : rows_;
    const int vector = target_.vector_bytes / 4;
    const bool serial = is_small();
    if (sweeps_.scans && along_columns) return propose(0, {.along_columns = true, .serial = serial});
    // Several vectors hide an addition's latency; down the columns, they also use whole cache lines.
    const int wanted =
        std::min(along_columns || columns_ == 1 ? 4 * vector : 256, power_of_two_above(extent + 1) / 2);
    const std::optional<int64_t> inner = along_columns ? std::nullopt : innermost_extent(sweeps_);
    for (const int lanes :
         {wanted, std::min(wanted, vector), std::min(wanted, 4 * vector), std::max(1, wanted / 2)}) {
      const double ragged = inner && *inner % lanes != 0 ? 3 : 0;
      const bool starves_cores = !along_columns && !serial && rows_ / lanes < target_.processors;
      propose(0.5 * log_distance(lanes, wanted) + ragged + (starves_cores ? 4 : 0),
              {.along_columns = along_columns, .lanes = lanes, .serial = serial});
      if (ragged > 0 && lanes <= *inner) {
        const auto repeated =
            static_cast<double>(ceil_divide(*inner, lanes) * lanes - *inner) / static_cast<double>(*inner);
        proposals_.push_back(
            {0.1 + 0.2 * log_distance(lanes, wanted) + 3 * repeated + (starves_cores ? 4 : 0),
             {in_whole_runs(sweeps_, *inner, lanes), {.lanes = lanes, .serial = serial}, {lanes}}});
      }
      if (columns_ == 1 && inner && lanes <= *inner && rows_ / *inner >= target_.processors) {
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
  const AccessPattern pattern_;
  const std::optional<int64_t> transposed_stride_;
  const std::optional<int64_t> broadcast_period_;
  const int64_t size_;
  double handicap_ = 0;
  std::vector<std::pair<double, SweepProgram>> proposals_;
};

}  // namespace

std::vector<SweepProgram> sweep_programs(const Sweeps& sweeps, const std::vector<Slot>& slots,
                                         const Target& target) {
  if (sweeps.rows->range.high == 0) return {{sweeps, {}}};
  if (sweeps.scatters) return {plain_program(sweeps, target)};
  return Proposals(sweeps, slots, target).ranked();
}

SweepProgram plain_program(const Sweeps& sweeps, const Target& target) {
  return {sweeps, {.row_threads = target.is_gpu ? 128 : 1, .serial = !target.is_gpu && sweeps.scatters}};
}

double share_of_bandwidth(const SweepProgram& program, const Target& target) {
  const SweepSchedule& schedule = program.schedule;
  const int rows_of_block = schedule.row_threads * (schedule.along_columns ? 1 : schedule.lanes);
  const int64_t blocks = ceil_divide(program.sweeps.rows->range.high, rows_of_block) * schedule.cluster;
  return std::clamp(static_cast<double>(blocks), 1.0, 2.0 * target.processors) / (2 * target.processors);
}

std::string describe(const SweepProgram& program) {
  const SweepSchedule& schedule = program.schedule;
  const char* kind = program.sweeps.columns == 1 ? "map" : schedule.along_columns ? "rows" : "columns";
  std::string text = fmt::format("{}{} lanes={}",
                                 program.sweeps.scans      ? "scan "
                                 : program.sweeps.scatters ? "scatter "
                                                           : "",
                                 kind, schedule.lanes);
  if (!program.tile_runs.empty())
    text += " tiles=" + join(program.tile_runs, "x", [](int run) { return std::to_string(run); });
  if (schedule.cluster > 1) text += fmt::format(" cluster={}", schedule.cluster);
  if (schedule.row_threads * schedule.column_threads > 1)
    text += fmt::format(" threads={}x{}", schedule.row_threads, schedule.column_threads);
  if (schedule.repeats > 1) text += fmt::format(" repeats={}", schedule.repeats);
  return text + (schedule.resident ? " resident" : "") + (schedule.serial ? " serial" : "");
}

}  // namespace fusewright
