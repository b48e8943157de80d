#include "schedule/tiled/estimates.h"

#include <algorithm>
#include <cmath>

#include "ir/interval.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "schedule/tiled/boxes.h"
#include "schedule/tiled/registers.h"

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
  int chunks_in_row;
  double cache_bytes = 0;
  double instructions = 0;

  void add(const TiledProblem& problem, Loading loading, const FactorTraits& traits,
           const OperandLayout& layout, double chunks) {
    const double scattering = loading == Loading::kCopied && !layout.in_panels ? 2.5 : 1;
    const bool is_computed = loading == Loading::kComputed;
    const double per_element = traits.along_depth ? 3 : 5;
    const int source_bytes = problem.form.arithmetic == Arithmetic::kNarrow ? 16 : 4 * problem.lanes;
    const bool takes_whole_lines = !traits.along_depth || chunks_in_row * source_bytes >= 128;
    cache_bytes += chunks * (is_computed ? (takes_whole_lines ? 1.2 : 1.8) * source_bytes
                                         : 16 * problem.pieces * scattering);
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

class Estimate {
 public:
  Estimate(const TiledProblem& problem, const TiledSchedule& schedule, const TiledLayout& layout,
           const Target& target)
      : problem_(problem),
        group_(problem.group),
        schedule_(schedule),
        layout_(layout),
        target_(target),
        tiles_(tile_count(problem, schedule)),
        in_turn_(static_cast<double>(ceil_divide(tiles_, target.processors))),
        together_(std::min<double>(schedule.resident_blocks, in_turn_)),
        stages_(std::ceil(problem.mean_depth / schedule.parts / (schedule.chunks * problem.lanes))),
        results_(1.0 * layout.pixels * schedule.columns),
        elements_(static_cast<double>(group_.sweeps.rows->range.high)),
        stored_(
            std::max(0.0, static_cast<double>(group_.bytes()) - problem.left.bytes - problem.right.bytes) /
            elements_),
        is_scaled_(problem.form.arithmetic == Arithmetic::kScaled) {}

  double microseconds() const {
    const auto read_bytes = [&](Loading loading, const FactorTraits& traits) {
      return traits.bytes *
             (loading == Loading::kStaged && problem_.pieces == 2 && !problem_.measures ? 2 : 1);
    };
    const double traffic = read_bytes(schedule_.left, problem_.left) +
                           read_bytes(schedule_.right, problem_.right) +
                           stored_ * elements_ / store_efficiency(problem_, schedule_.box);
    const bool gathers_an_image = problem_.form.reduced.size() > 1 && schedule_.left == Loading::kComputed &&
                                  schedule_.right == Loading::kStaged && !problem_.adds_apart;
    const double tile = gathers_an_image ? clocks_of_gathering_tile() : clocks_of_pipelined_tile();
    return overlapped(in_turn_ * tile / kClocksPerMicrosecond, target_.microseconds(traffic, 0)) +
           microseconds_around();
  }

 private:
  bool either_is(Loading how) const { return schedule_.left == how || schedule_.right == how; }
  double multiplications() const { return static_cast<double>(layout_.steps.size()) * schedule_.rows() / 64; }
  double finishing_warps() const { return 4 * schedule_.warpgroups * together_; }

  // For a stage, in the tensor cores or in the shared memory that feeds them.
  double clocks_in_cores() const {
    const double operand_reads =
        (problem_.form.coded ? 2 : 16) +
        schedule_.columns / 4.0 * (schedule_.is_hopper ? 1 : 4.0 / schedule_.row_tiles);
    return std::max(multiplications() * schedule_.columns * (schedule_.is_hopper ? 0.5 : 0.8),
                    multiplications() * operand_reads + layout_.stage_bytes() / kSharedBytesPerClock);
  }

  // Threads whose cells are long runs of a row meet in the same banks, and store far apart.
  double epilogue_instructions(int beyond_operations) const {
    const std::optional<TileEpilogue>& cells = group_.epilogue;
    const int64_t operations =
        operation_count(Sweeps{.stores = group_.sweeps.stores}.expressions()) +
        (cells ? operation_count(cells->sweeps.expressions()) * cells->sweeps.columns->range.high *
                     cells->sweeps.rows->range.high / group_.sweeps.rows->range.high
               : 0) +
        (group_.summary ? kOperationsOfSummary : 0);
    const double collisions = cells ? std::clamp(static_cast<double>(cells->cell.back()) / 4, 1.0, 8.0) : 1;
    return results_ * static_cast<double>(operations + beyond_operations) * collisions;
  }

  // A multiprocessor is busy with a tile for so long, and each block waits for its loads besides. The factors
  // are a fit to the times of 1,300 schedules of eighty convolutions, on an H100.
  double clocks_of_gathering_tile() const {
    const bool is_specialised = schedule_.is_specialised;
    const int chunks = layout_.positions * schedule_.chunks * problem_.planes;
    const int threads = 128 * schedule_.warpgroups;
    const int loaders = is_specialised ? 128 : threads;
    const auto per_thread = static_cast<double>(ceil_divide(chunks, loaders) * problem_.lanes);
    const int64_t channels = problem_.form.reduced[0]->range.high;
    const bool chunks_span_taps = problem_.deepest > channels && channels % problem_.lanes != 0;
    // Without a halo, nothing takes the rest of the sectors that a strided window reads.
    const int64_t skipped =
        schedule_.halo_dimensions == 0 ? std::clamp<int64_t>(problem_.left.stride - 1, 0, 7) : 0;
    const double gathering = 0.05 * chunks * problem_.lanes * (1 + 2.25 * static_cast<double>(skipped)) +
                             (chunks_span_taps ? 0.023 * per_thread * loaders : 0);
    const int sums = sum_registers(problem_, schedule_);
    const bool is_short_of_registers = is_specialised && multiplier_registers(schedule_) - sums < 72;
    const double finishing =
        sums * threads * (0.16 + (is_scaled_ ? 0.03 : 0) + (is_short_of_registers ? 0.07 : 0)) +
        (is_specialised ? 0.083 : 0.036) * epilogue_instructions(7) / finishing_warps();
    const double busy = stages_ * (clocks_in_cores() + gathering) + finishing;

    const double loading = 860 * std::ceil(per_thread / values_in_flight(problem_, schedule_)) +
                           per_thread * (9.7 + 0.74 * static_cast<double>(problem_.left.operations));
    const double alone = is_specialised ? 1.22 * stages_ * loading
                                        : stages_ * (loading + 0.54 * clocks_in_cores()) + finishing;
    const bool leaves_gaps = !is_specialised && together_ == 1 && in_turn_ > 1;
    return std::hypot(busy, alone / together_) * (leaves_gaps ? 1.1 : 1);
  }

  // What a stage takes beyond its multiplications and its bytes, as a factor.
  double lag() const {
    if (!schedule_.is_specialised && problem_.adds_apart) return either_is(Loading::kComputed) ? 1.15 : 1.06;
    // In a long matmul, the threads' own copies hold up the tensor cores. Fitted on an H200.
    const bool is_long_matmul =
        problem_.form.reduced.size() == 1 && in_turn_ > 1 && stages_ * schedule_.chunks > 64;
    if (!schedule_.is_specialised) return is_long_matmul && schedule_.left == Loading::kCopied ? 1.2 : 1;
    // One warpgroup seldom keeps up with computing an operand.
    if (either_is(Loading::kComputed)) return 1.3;
    return either_is(Loading::kCopied) && schedule_.halo_dimensions == 0 ? 1.1 : 1;
  }

  double clocks_of_pipelined_tile() const {
    const bool is_coded = problem_.form.coded.has_value();
    // Only other warpgroups can multiply while one decodes.
    const double decoding =
        is_coded ? multiplications() * 1024 * kOperationsOfCode / kInstructionsPerClock : 0;
    const double multiplying =
        std::max(overlapped(clocks_in_cores(), decoding),
                 (clocks_in_cores() + 1.5 * decoding) / (schedule_.warpgroups * together_));
    OperandCost loads{schedule_.chunks};
    loads.add(
        problem_, schedule_.left, problem_.left, layout_.left,
        is_coded ? layout_.staged_left_units : 1.0 * layout_.positions * schedule_.chunks * problem_.planes);
    loads.add(problem_, schedule_.right, problem_.right, layout_.right,
              static_cast<double>(layout_.right_chunks.size()) * schedule_.columns);
    const double cache_bytes_per_clock =
        schedule_.left == Loading::kCopied || schedule_.left == Loading::kMapped || is_coded
            ? kCopiedCacheBytesPerClock
            : kUsualCacheBytesPerClock;
    const double loading =
        std::max(loads.cache_bytes / cache_bytes_per_clock,
                 loads.instructions / kInstructionsPerClock * (schedule_.is_specialised ? 2 / together_ : 1));
    const double waiting = either_is(Loading::kComputed)
                               ? kClocksOfLatency + loading
                               : kClocksOfLatency / std::max(1, schedule_.stages - 1);
    const double draining = !schedule_.is_specialised
                                ? (schedule_.left == Loading::kCopied ? 250 + 0.1 * multiplying : 250)
                            : problem_.adds_apart ? 250.0 * schedule_.row_tiles / schedule_.warpgroups
                                                  : 20;
    const double all_stages =
        stages_ * lag() *
        std::max(overlapped(multiplying, 0.8 * loading) + (problem_.adds_apart ? draining / together_ : 0),
                 (std::max(multiplying, waiting) + draining) / together_);

    const double memory_bytes_per_clock =
        0.85 * target_.bytes_per_us / target_.processors / kClocksPerMicrosecond;
    const double finishing =
        std::max(epilogue_instructions((schedule_.piece_columns > 0 ? 7 : 4) + (is_scaled_ ? 4 : 0)) /
                     kInstructionsPerClock * std::max(1.0, 12 / finishing_warps()),
                 results_ * stored_ / (2 * memory_bytes_per_clock));
    const double alone =
        all_stages + finishing + (schedule_.is_specialised ? 300 : 2 * kClocksOfLatency + loading);
    return std::max(together_ > 1 ? overlapped(overlapped(all_stages, finishing), alone / together_) : alone,
                    (stages_ * loads.cache_bytes + results_ * stored_) / cache_bytes_per_clock);
  }

  // The launches, and the kernels that run before and after.
  double microseconds_around() const {
    const auto column_blocks = static_cast<double>(ceil_divide(problem_.columns, schedule_.columns));
    const double all_stages = static_cast<double>(tiles_) * stages_;
    const double row_blocks = static_cast<double>(tiles_) / column_blocks / schedule_.parts /
                              static_cast<double>(problem_.form.count(&TiledDimension::batches)->range.high);
    const double adding = schedule_.parts > 1
                              ? target_.launch_us + target_.microseconds(8 * elements_ * schedule_.parts, 0)
                              : 0;
    return helper_microseconds(problem_, schedule_.left, problem_.left,
                               16 * layout_.left.units * all_stages / column_blocks, target_) +
           helper_microseconds(problem_, schedule_.right, problem_.right,
                               16 * layout_.right.units * all_stages / row_blocks, target_) +
           adding + (schedule_.maps() ? kMicrosecondsToMap : 0) +
           target_.launch_us * ((is_scaled_ ? 4 : 1) + (group_.summary ? 1 : 0));
  }

  const TiledProblem& problem_;
  const Group& group_;
  const TiledSchedule& schedule_;
  const TiledLayout& layout_;
  const Target& target_;
  const int64_t tiles_;
  const double in_turn_;   // Tiles that a multiprocessor does.
  const double together_;  // Of those, at a time.
  const double stages_;
  const double results_;  // Of a tile.
  const double elements_;
  const double stored_;  // Bytes, for each of them.
  const bool is_scaled_;
};

}  // namespace

int64_t tile_count(const TiledProblem& problem, const TiledSchedule& schedule) {
  int64_t tiles = problem.form.count(&TiledDimension::batches)->range.high * problem.variants *
                  schedule.parts * ceil_divide(problem.columns, schedule.columns);
  for (size_t each = 0; each < schedule.box.size(); ++each)
    tiles *= ceil_divide(problem.row_groups[each].extent->range.high, schedule.box[each]);
  return tiles;
}

double estimated_time(const TiledProblem& problem, const TiledSchedule& schedule, const TiledLayout& layout,
                      const Target& target) {
  return Estimate(problem, schedule, layout, target).microseconds();
}

}  // namespace fusewright
