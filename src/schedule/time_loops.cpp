#include "schedule/time_loops.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace fusewright {
namespace {

constexpr int kLoopThreads = 256;
constexpr int kResidentBytesPerThread = 640;
constexpr int kMostRowsPerCluster = 4;
constexpr int kLargestStreamingCluster = 8;
constexpr int64_t kWidestLoop = 4096;
constexpr int64_t kMostHiddenBytes = 8 << 10;  // For the rows of a cluster, unless it has only one.
constexpr int64_t kWeightsInOneCoresCache = 1 << 20;
// With more per multiprocessor and step, a library's tensor cores make up for its launches.
constexpr int64_t kMostLoopMultiplications = 200'000;

int64_t shared_out(int64_t count, int64_t takers) { return (count + takers - 1) / takers; }

LoopSchedule cpu_loop(const Recurrence& loop, const Target& target) {
  const int registers = target.vector_bytes == 64 ? 24 : 12;
  const int64_t rows = std::max<int64_t>(loop.rows->range.high, 1);
  const int64_t cores = std::max<int64_t>(target.processors / loop.directions, 1);
  const int64_t groups = shared_out(shared_out(rows, std::min(registers / loop.gates(), 8)), cores) * cores;
  const int64_t bytes = loop.gates() * loop.width * loop.width * size_of(compute_type(loop.dtype));
  return {.rows = static_cast<int>(shared_out(rows, groups)), .resident = bytes <= kWeightsInOneCoresCache};
}

LoopSchedule gpu_loop(const Recurrence& loop, const Target& target) {
  const int element = size_of(compute_type(loop.dtype));
  LoopSchedule schedule{.cluster = std::min(target.largest_cluster, kLargestStreamingCluster),
                        .threads = 2 * kLoopThreads,
                        .parts = 32};
  for (int cluster = 1; cluster <= target.largest_cluster && !schedule.resident; cluster *= 2) {
    const int64_t units = shared_out(loop.width, cluster);
    const auto parts = static_cast<int64_t>(
        std::bit_floor<uint64_t>(std::min({kLoopThreads / units, shared_out(loop.width, 4), int64_t{32}})));
    if (parts == 0 ||
        shared_out(loop.width, 4 * parts) * 4 * loop.gates() * element > kResidentBytesPerThread)
      continue;
    schedule = {1, cluster, static_cast<int>(shared_out(units * parts, 32) * 32), static_cast<int>(parts),
                true};
  }
  // A cluster cannot span two groups of multiprocessors, so some of those stay idle.
  const int at_once =
      schedule.cluster == 1 ? target.processors : target.processors * 7 / 8 / schedule.cluster;
  while (loop.directions * shared_out(loop.rows->range.high, schedule.rows) > at_once &&
         2 * schedule.rows <= std::min(schedule.parts, kMostRowsPerCluster) &&
         2 * schedule.rows * loop.width * element <= kMostHiddenBytes)
    schedule.rows *= 2;
  return schedule;
}

}  // namespace

LoopSchedule loop_schedule(const Recurrence& recurrence, const Target& target) {
  return target.is_gpu ? gpu_loop(recurrence, target) : cpu_loop(recurrence, target);
}

std::string describe(const LoopSchedule& schedule) {
  return fmt::format("time loop rows={}{}{}", schedule.rows,
                     schedule.cluster > 1 ? fmt::format(" cluster={}", schedule.cluster) : "",
                     schedule.resident ? " resident" : "");
}

std::optional<LoopKernels> loop_kernels(const Target& target) {
  if (target.is_triton) return std::nullopt;
  const auto outruns_library = [target](const Recurrence& loop) {
    return loop_schedule(loop, target).resident &&
           (!target.is_gpu ||
            loop.multiplications_per_step() <= kMostLoopMultiplications * target.processors);
  };
  return LoopKernels{target.is_gpu ? 0 : target.vector_bytes, kWidestLoop, outruns_library};
}

}  // namespace fusewright
