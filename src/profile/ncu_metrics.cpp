#include "profile/ncu_metrics.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "profile/read/readers.h"

namespace fusewright {
namespace {

struct KnownMetric {
  std::string_view name;
  std::string_view label;  // On the details page; empty if it is not shown there.
};

constexpr KnownMetric kKnownMetrics[] = {
    {ncu::kDuration, "Duration"},
    {ncu::kComputeBusy, "Compute (SM) Throughput"},
    {ncu::kComputeBusy, "Compute (SM) [%]"},
    {ncu::kMemoryBusy, "Memory [%]"},
    {ncu::kDramBusy, "DRAM Throughput"},
    {ncu::kL1Busy, "L1/TEX Cache Throughput"},
    {ncu::kL2Busy, "L2 Cache Throughput"},
    {ncu::kDramRate},
    {ncu::kL1HitRate, "L1/TEX Hit Rate"},
    {ncu::kL2HitRate, "L2 Hit Rate"},
    {ncu::kDeviceName},
    {ncu::kMajor},
    {ncu::kMinor},
    {ncu::kDeviceSms},
    {ncu::kLaunchSms, "# SMs"},
    {ncu::kGridSize, "Grid Size"},
    {ncu::kBlockSize, "Block Size"},
    {ncu::kRegisters, "Registers Per Thread"},
    {ncu::kStaticShared, "Static Shared Memory Per Block"},
    {ncu::kDynamicShared, "Dynamic Shared Memory Per Block"},
    {ncu::kWaves, "Waves Per SM"},
    {ncu::kLimitBlocks, "Block Limit SM"},
    {ncu::kLimitRegisters, "Block Limit Registers"},
    {ncu::kLimitShared, "Block Limit Shared Mem"},
    {ncu::kLimitWarps, "Block Limit Warps"},
    {ncu::kTheoreticalOccupancy, "Theoretical Occupancy"},
    {ncu::kAchievedOccupancy, "Achieved Occupancy"},
    {ncu::kGlobalSectors},
    {ncu::kExcessSectors},
    {ncu::kSharedWavefronts},
    {ncu::kExcessWavefronts},
    {ncu::kBranches, "Branch Instructions"},
    {ncu::kSharedBusy},
    {ncu::kInstructions, "Executed Instructions"},
    {ncu::kLocalLoads},
    {ncu::kLocalStores},
    {ncu::kGlobalLoads},
    {ncu::kGlobalStores},
    {ncu::kSharedLoads},
    {ncu::kSharedStores},
    {ncu::kSpillRequests, "Local Memory Spilling Requests"},
    {ncu::kActiveThreads, "Avg. Not Predicated Off Threads Per Warp"},
    {ncu::kIssueBusy, "One or More Eligible"},
    {ncu::kFmaBusy, "FMA"},
    {ncu::kFp16Busy},
    {ncu::kConversionBusy, "XU"},
    {ncu::kFp64Busy, "FP64"},
    {ncu::kTensorBusy, "Tensor (All)"},
    {ncu::kFfmaPerCycle},
};

struct Section {
  MissingSection description;
  std::string_view witness;  // A metric that shows that the section was collected.
};

constexpr Section kSections[] = {
    {{"SpeedOfLight", "time and throughput"}, ncu::kComputeBusy},
    {{"LaunchStats", "registers and shared memory"}, ncu::kRegisters},
    {{"Occupancy", "achieved occupancy"}, ncu::kAchievedOccupancy},
    {{"SourceCounters", "uncoalesced access and bank conflicts"}, ncu::kExcessSectors},
    {{"MemoryWorkloadAnalysis", "bandwidth and hit rates"}, ncu::kDramRate},
    {{"MemoryWorkloadAnalysis_Tables", "spills"}, ncu::kLocalLoads},
    {{"ComputeWorkloadAnalysis", "idle tensor cores and fp64"}, ncu::kFmaBusy},
    {{"WarpStateStats", "stalls and divergence"},
     "smsp__average_warps_issue_stalled_wait_per_issue_active.ratio"},
};

bool is_stall(std::string_view name) {
  return name.starts_with(ncu::kStallPrefix) && name.ends_with(ncu::kStallSuffix);
}

}  // namespace

bool is_analysed_metric(std::string_view name) {
  return is_stall(name) || std::ranges::count(kKnownMetrics, name, &KnownMetric::name) > 0;
}

std::optional<std::string> metric_with_label(std::string_view label, std::string_view unit,
                                             std::string_view group) {
  if (label == "Memory Throughput") return std::string(unit == "%" ? ncu::kMemoryBusy : ncu::kDramRate);
  if (group.starts_with("Warp State (All") && (label.starts_with("Stall ") || label == "Selected")) {
    const std::string reason = replace_all(to_lower(label.substr(label == "Selected" ? 0 : 6)), " ", "_");
    return fmt::format("{}{}{}", ncu::kStallPrefix, reason, ncu::kStallSuffix);
  }
  // Several charts share the names of the pipes.
  const bool counts_active_cycles =
      group.ends_with(label == "XU" ? "over active cycles)" : "(% of active cycles)");
  if (label.empty() || (!group.empty() && !counts_active_cycles)) return std::nullopt;
  const auto* known = std::ranges::find(kKnownMetrics, label, &KnownMetric::label);
  return known == std::end(kKnownMetrics) ? std::nullopt : std::optional(std::string(known->name));
}

void fill_from_ncu_metrics(ProfiledKernel& kernel) {
  const Metrics& metrics = kernel.metrics;
  const auto count = [&](std::string_view name) {
    return checked_count(std::round(metrics.or_zero(name)), 1e7);
  };
  if (metrics.or_zero(ncu::kDuration) > 0) kernel.total_us = metrics.or_zero(ncu::kDuration) / 1e3;
  if (count(ncu::kMajor) > 0) kernel.device.capability = 10 * count(ncu::kMajor) + count(ncu::kMinor);
  kernel.device.multiprocessors =
      count(ncu::kLaunchSms) > 0 ? count(ncu::kLaunchSms) : count(ncu::kDeviceSms);
  LaunchFacts& launch = kernel.launch;
  launch.registers = count(ncu::kRegisters);
  launch.shared_bytes = count(ncu::kStaticShared) + count(ncu::kDynamicShared);
  if (launch.blocks() == 0) launch.grid = checked_shape(metrics.or_zero(ncu::kGridSize), 1, 1);
  if (launch.threads_per_block() == 0) launch.block = checked_shape(metrics.or_zero(ncu::kBlockSize), 1, 1);
}

std::vector<MissingSection> missing_sections(const Profile& profile) {
  std::vector<MissingSection> missing;
  for (const Section& section : kSections) {
    const auto has_it = [&](const ProfiledKernel& kernel) {
      return kernel.metrics.find(section.witness).has_value();
    };
    if (std::ranges::none_of(profile.kernels, has_it)) missing.push_back(section.description);
  }
  return missing;
}

std::vector<std::string> ncu_section_flags() {
  std::vector<std::string> flags;
  for (const Section& section : kSections)
    flags.push_back(fmt::format("--section={}", section.description.section));
  flags.push_back(fmt::format("--metrics={},{},{}", ncu::kInstructions, ncu::kIssueBusy, ncu::kFfmaPerCycle));
  return flags;
}

}  // namespace fusewright
