#include "schedule/tiled/estimates.h"

#include <algorithm>
#include <cmath>

#include "ir/interval.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "schedule/tiled/boxes.h"

namespace fusewright {
namespace {

// All of these are for one multiprocessor.
constexpr double kClocksPerMicrosecond = 1700;
constexpr double kSharedBytesPerClock = 128;
constexpr double kUsualCacheBytesPerClock = 30;
constexpr double kCopiedCacheBytesPerClock = 46;
constexpr double kInstructionsPerClock = 90;
constexpr double kClocksOfLatency = 1100;
constexpr int kOperationsOfSummary = 5;
constexpr double kOperationsOfCode = 3.6;
constexpr double kMicrosecondsToMap = 1.2;

// As if the larger hid most of the smaller.
double overlapped(double a, double b) { return std::cbrt(a * a * a + b * b * b); }

struct OperandCost {
  double cache_bytes = 0;
  double instructions = 0;

  void add(const TiledProblem& problem, Loading loading, const FactorTraits& traits,
           const OperandLayout& layout, double chunks) {
    const double scattering = loading == Loading::kCopied && !layout.in_panels ? 2.5 : 1;
    const bool is_computed = loading == Loading::kComputed;
    const double per_element = traits.along_depth ? 3 : 5;
    const int source_bytes = problem.form.arithmetic == Arithmetic::kNarrow ? 16 : 4 * problem.lanes;
    cache_bytes += chunks * (is_computed ? 1.2 * source_bytes : 16 * problem.pieces * scattering);
    instructions +=
        comes_whole(loading) ? 0
        : is_computed
            ? chunks * problem.lanes *
                  (per_element + (problem.form.operand_type == DType::kF16 || problem.pieces == 2 ? 2 : 0) +
                   static_cast<double>(traits.operations))
            : chunks * 10;
  }
};

double helper_microseconds(const TiledProblem& problem, Loading loading, const FactorTraits& traits,
                           double staged_bytes, const Target& target) {
  if (traits.is_fixed) return 0;
  const double measuring = problem.measures ? target.launch_us + target.microseconds(traits.bytes, 0) : 0;
  return measuring + (loading == Loading::kStaged
                          ? target.launch_us + target.microseconds(traits.bytes + staged_bytes, 0)
                          : 0);
}

// What a stage takes beyond its multiplications and its bytes, as a factor.
double lag_of(const TiledProblem& problem, const TiledSchedule& schedule) {
  const auto either_is = [&](Loading how) { return schedule.left == how || schedule.right == how; };
  if (!schedule.is_specialised) return !problem.adds_apart ? 1 : either_is(Loading::kComputed) ? 1.15 : 1.06;
  // One warpgroup seldom keeps up with computing an operand, and few are left to finish several phases.
  if (either_is(Loading::kComputed)) return problem.column_tiles > 1 ? 1.8 : 1.3;
  return either_is(Loading::kCopied) && schedule.halo_dimensions == 0 ? 1.1 : 1;
}

// Threads whose cells are long runs of a row meet in the same banks, and store far apart.
double collisions_in_cells(const Group& group) {
  return group.epilogue ? std::clamp(static_cast<double>(group.epilogue->cell.back()) / 4, 1.0, 8.0) : 1;
}

}  // namespace

int sum_registers(const TiledProblem& problem, const TiledSchedule& schedule) {
  const int spare_tiles = !problem.adds_apart ? 0 : schedule.is_hopper ? 1 : schedule.row_tiles;
  const int fragments = problem.form.coded ? 32 * schedule.row_tiles : 0;
  return (schedule.row_tiles + spare_tiles) * problem.column_tiles * schedule.columns / 2 + fragments;
}

int values_in_flight(const TiledProblem& problem, const TiledSchedule& schedule) {
  const int registers = schedule.is_specialised
                            ? loader_registers(schedule)
                            : kRegistersOfProcessor / (128 * schedule.warpgroups * schedule.resident_blocks) -
                                  sum_registers(problem, schedule);
  const int for_fragments = schedule.is_hopper ? 0 : 4 * schedule.row_tiles + 4;
  return std::clamp(std::min(registers, 250 - sum_registers(problem, schedule)) - for_fragments - 24, 16, 64);
}

int64_t tile_count(const TiledProblem& problem, const TiledSchedule& schedule) {
  int64_t tiles = problem.form.count(&TiledDimension::batches)->range.high * problem.variants *
                  schedule.parts * ceil_divide(problem.columns, schedule.columns);
  for (size_t each = 0; each < schedule.box.size(); ++each)
    tiles *= ceil_divide(problem.row_groups[each].extent->range.high, schedule.box[each]);
  return tiles;
}

double estimated_time(const TiledProblem& problem, const TiledSchedule& schedule, const TiledLayout& layout,
                      const Target& target) {
  const Group& group = problem.group;
  const int64_t tiles = tile_count(problem, schedule);
  const auto in_turn = static_cast<double>(ceil_divide(tiles, target.processors));
  const double together = std::min<double>(schedule.resident_blocks, in_turn);
  const double stages = std::ceil(problem.mean_depth / schedule.parts / (schedule.chunks * problem.lanes));

  const double multiplications = static_cast<double>(layout.steps.size()) * schedule.rows() / 64;
  const double operand_reads = (problem.form.coded ? 2 : 16) +
                               schedule.columns / 4.0 * (schedule.is_hopper ? 1 : 4.0 / schedule.row_tiles);
  const double in_cores =
      std::max(multiplications * schedule.columns * (schedule.is_hopper ? 0.5 : 0.8),
               multiplications * operand_reads + layout.stage_bytes() / kSharedBytesPerClock);
  // Only other warpgroups can multiply while one decodes.
  const double decoding =
      problem.form.coded ? multiplications * 1024 * kOperationsOfCode / kInstructionsPerClock : 0;
  const double multiplying = std::max(overlapped(in_cores, decoding),
                                      (in_cores + 1.5 * decoding) / (schedule.warpgroups * together));
  OperandCost loads;
  loads.add(problem, schedule.left, problem.left, layout.left,
            problem.form.coded ? layout.staged_left_units
                               : 1.0 * layout.positions * schedule.chunks * problem.planes);
  loads.add(problem, schedule.right, problem.right, layout.right,
            static_cast<double>(layout.right_chunks.size()) * schedule.columns);
  const bool computes = schedule.left == Loading::kComputed || schedule.right == Loading::kComputed;
  const double cache_bytes_per_clock =
      schedule.left == Loading::kCopied || schedule.left == Loading::kMapped || problem.form.coded
          ? kCopiedCacheBytesPerClock
          : kUsualCacheBytesPerClock;
  const double loading =
      std::max(loads.cache_bytes / cache_bytes_per_clock,
               loads.instructions / kInstructionsPerClock * (schedule.is_specialised ? 2 / together : 1));
  const double waiting =
      computes ? kClocksOfLatency + loading : kClocksOfLatency / std::max(1, schedule.stages - 1);
  const double draining = !schedule.is_specialised
                              ? (schedule.left == Loading::kCopied ? 250 + 0.1 * multiplying : 250)
                          : problem.adds_apart ? 250.0 * schedule.row_tiles / schedule.warpgroups
                                               : 20;
  const double stage =
      lag_of(problem, schedule) *
      std::max(overlapped(multiplying, 0.8 * loading) + (problem.adds_apart ? draining / together : 0),
               (std::max(multiplying, waiting) + draining) / together);

  const double results = 1.0 * layout.pixels * schedule.columns;
  const auto operations = static_cast<double>(
      operation_count(Sweeps{.stores = group.sweeps.stores}.expressions()) +
      (group.epilogue ? operation_count(group.epilogue->sweeps.expressions()) *
                            group.epilogue->sweeps.columns->range.high *
                            group.epilogue->sweeps.rows->range.high / group.sweeps.rows->range.high
                      : 0) +
      (group.summary ? kOperationsOfSummary : 0));
  const auto elements = static_cast<double>(group.sweeps.rows->range.high);
  const double stored =
      std::max(0.0, static_cast<double>(group.bytes()) - problem.left.bytes - problem.right.bytes) / elements;
  const double memory_bytes_per_clock =
      0.85 * target.bytes_per_us / target.processors / kClocksPerMicrosecond;
  const bool is_scaled = problem.form.arithmetic == Arithmetic::kScaled;
  const double efficiency = store_efficiency(problem, schedule.box);
  const int finishing_warps = 4 * schedule.warpgroups * static_cast<int>(together);
  const double finishing =
      std::max(results * (operations + (schedule.piece_columns > 0 ? 7 : 4) + (is_scaled ? 4 : 0)) *
                   collisions_in_cells(group) / kInstructionsPerClock * std::max(1.0, 12.0 / finishing_warps),
               results * stored / (2 * memory_bytes_per_clock));
  const double starting = schedule.is_specialised ? 300 : 2 * kClocksOfLatency + loading;
  const double tile = together > 1 ? overlapped(overlapped(stages * stage, finishing),
                                                (stages * stage + finishing + starting) / together)
                                   : stages * stage + finishing + starting;

  const double all_stages = static_cast<double>(tiles) * stages;
  const auto column_blocks = static_cast<double>(ceil_divide(problem.columns, schedule.columns));
  const double row_blocks = static_cast<double>(tiles) / column_blocks / schedule.parts /
                            static_cast<double>(problem.form.count(&TiledDimension::batches)->range.high);
  const double adding =
      schedule.parts > 1 ? target.launch_us + target.microseconds(8 * elements * schedule.parts, 0) : 0;
  const auto read_bytes = [&](Loading loading, const FactorTraits& traits) {
    return traits.bytes * (loading == Loading::kStaged && problem.pieces == 2 && !problem.measures ? 2 : 1);
  };
  const double traffic = read_bytes(schedule.left, problem.left) + read_bytes(schedule.right, problem.right) +
                         stored * elements / efficiency;
  const double through_cache =
      in_turn * (stages * loads.cache_bytes + results * stored) / cache_bytes_per_clock;
  return overlapped(std::max(in_turn * tile, through_cache) / kClocksPerMicrosecond,
                    target.microseconds(traffic, 0)) +
         helper_microseconds(problem, schedule.left, problem.left,
                             16 * layout.left.units * all_stages / column_blocks, target) +
         helper_microseconds(problem, schedule.right, problem.right,
                             16 * layout.right.units * all_stages / row_blocks, target) +
         adding + (schedule.maps() ? kMicrosecondsToMap : 0) +
         target.launch_us * ((is_scaled ? 4 : 1) + (group.summary ? 1 : 0));
}

}  // namespace fusewright
