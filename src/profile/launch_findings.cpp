// Faults that show in how a kernel was launched. Counters, where there are any, temper the gains.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "profile/amd_metrics.h"
#include "profile/analysis.h"
#include "profile/ncu_metrics.h"
#include "profile/roofline.h"

namespace fusewright {
namespace {

// What the shortest kernel takes, whatever its shape.
constexpr double kLeastKernelUs = 3;
// The share of its peak that a unit reaches in a well-tuned kernel.
constexpr double kReachable = 0.85;

// The most that a better launch shape could save: it does nothing for a unit that is busy already.
double room_to_gain(const ProfiledKernel& kernel, const KernelAnalysis& analysis) {
  const Throughput& busy = analysis.throughput;
  const double busiest = std::max({busy.compute, busy.memory, analysis.roofline_share}).value_or(0);
  return std::min(1 - busiest / kReachable, kernel.mean_us() ? 1 - kLeastKernelUs / *kernel.mean_us() : 1);
}

std::optional<Finding> grid_finding(const ProfiledKernel& kernel, const KernelAnalysis& analysis) {
  const auto blocks = static_cast<double>(kernel.launch.blocks());
  const double multiprocessors = kernel.device.multiprocessors;
  if (blocks == 0 || multiprocessors == 0 || room_to_gain(kernel, analysis) < kLeastGain) return std::nullopt;
  Finding finding{
      .id = "small-grid",
      .metric = std::string(ncu::kGridSize),
      .value = blocks,
      .fix = "Launch more blocks: use smaller tiles, split a long reduction across blocks, or batch calls."};
  const double each = blocks / multiprocessors;
  const std::optional<Occupancy>& occupancy = analysis.occupancy;
  const double filled =
      occupancy ? occupancy->theoretical * each / std::max<double>(1, occupancy->blocks_per_multiprocessor)
                : 1;
  if (each < 0.9) {
    finding.gain = 1 - each;
    finding.evidence = fmt::format("a grid of {} leaves {} of {} multiprocessors idle",
                                   blocks == 1 ? "one block" : fmt::format("{} blocks", blocks),
                                   multiprocessors - blocks, multiprocessors);
  } else if (filled < 0.25 && filled <= occupancy->theoretical / 2 &&
             analysis.throughput.tensor.value_or(0) == 0) {
    finding.gain = 1 - filled / std::min(0.5, occupancy->theoretical);
    finding.evidence = fmt::format("{} blocks fill {} of the GPU's warp slots", blocks, format_share(filled));
  } else {
    finding.id = "tail-wave";
    finding.gain = 1 - each / std::ceil(each);
    finding.evidence =
        fmt::format("{} blocks share out unevenly over {} multiprocessors", blocks, multiprocessors);
    finding.fix =
        "Choose tiles whose count is just under a multiple of the multiprocessors', or much larger.";
  }
  finding.gain = std::min(finding.gain, room_to_gain(kernel, analysis));
  return finding;
}

std::optional<Finding> occupancy_finding(const ProfiledKernel& kernel, const KernelAnalysis& analysis) {
  if (!analysis.occupancy || analysis.occupancy->theoretical > 0.3) return std::nullopt;
  const Occupancy& occupancy = *analysis.occupancy;
  const LaunchFacts& launch = kernel.launch;
  // More room would not help a grid that does not use the room it has.
  if (launch.blocks() > 0 &&
      launch.blocks() <= occupancy.blocks_per_multiprocessor * kernel.device.multiprocessors)
    return std::nullopt;
  // Large register tiles and tensor cores hide latency with few warps, by design.
  const bool is_waiting = analysis.bound == "latency" && analysis.throughput.tensor.value_or(0) < 0.25;
  if (launch.registers >= 64 && !is_waiting) return std::nullopt;
  if (kernel.metrics.find(amd::kMatrixInstructions)) return std::nullopt;
  const bool by_shared = occupancy.limiter == OccupancyLimiter::kSharedMemory;
  return Finding{
      .id = "low-occupancy",
      .gain = std::min(1 - occupancy.theoretical / 0.5, room_to_gain(kernel, analysis)),
      .metric = std::string(kernel.device.vendor == Vendor::kAmd ? "occupancy" : ncu::kTheoreticalOccupancy),
      .value = occupancy.theoretical * 100,
      .evidence =
          fmt::format("{} caps occupancy at {}",
                      by_shared ? format_bytes(launch.shared_bytes) + " of shared memory for each block"
                                : fmt::format("a need of {} registers for each thread", launch.registers),
                      format_share(occupancy.theoretical)),
      .fix = by_shared ? "Use less shared memory (smaller tiles, fewer stages), or more threads in a block."
                       : "Hold less in each thread, or cap its registers with __launch_bounds__ or maxnreg."};
}

std::optional<Finding> block_finding(const ProfiledKernel& kernel, const KernelAnalysis& analysis) {
  const auto threads = static_cast<double>(kernel.launch.threads_per_block());
  const double warp = warp_size_of(kernel);
  if (threads == 0 || warp == 0) return std::nullopt;
  const double lanes = std::ceil(threads / warp) * warp;
  const bool caps_occupancy =
      analysis.occupancy && analysis.occupancy->limiter == OccupancyLimiter::kBlocks &&
      analysis.bound == "latency" &&
      kernel.launch.blocks() > analysis.occupancy->blocks_per_multiprocessor * kernel.device.multiprocessors;
  const double used = threads / lanes * (caps_occupancy ? analysis.occupancy->theoretical : 1);
  if (used == 1) return std::nullopt;
  // Idle lanes cost instructions too, so a busy multiprocessor leaves room here.
  const double room = threads < lanes
                          ? std::max(room_to_gain(kernel, analysis), analysis.throughput.compute.value_or(0))
                          : room_to_gain(kernel, analysis);
  return Finding{
      .id = "block-size",
      .gain = std::min(1 - used, room),
      .metric = std::string(kernel.device.vendor == Vendor::kAmd ? "workgroup_size" : ncu::kBlockSize),
      .value = threads,
      .evidence =
          fmt::format("blocks of {} threads can use only {} of the lanes", threads, format_share(used)),
      .fix = fmt::format("Use a multiple of {} threads in a block; 128 or 256 is usual.", warp)};
}

}  // namespace

std::vector<Finding> launch_findings(const ProfiledKernel& kernel, const KernelAnalysis& analysis) {
  std::vector<Finding> findings;
  if (kernel.launch.name.find("nccl") != std::string::npos)
    return findings;  // They wait on the network, by design.
  for (const auto rule : {grid_finding, occupancy_finding, block_finding}) {
    if (std::optional<Finding> finding = rule(kernel, analysis)) findings.push_back(std::move(*finding));
  }
  return findings;
}

}  // namespace fusewright
