#include "profile/occupancy.h"

#include <algorithm>

#include "profile/amd_metrics.h"
#include "profile/ncu_metrics.h"

namespace fusewright {
namespace {

// One multiprocessor. It has four schedulers, each with a quarter of the warps and the registers.
struct ChipLimits {
  int capability;
  int warps, blocks, shared_kibibytes;
  int reserved_shared_bytes = 1024;  // By the driver, for each block.
  int shared_granule = 128;
};

// From the CUDA programming guide's table of compute capabilities.
constexpr ChipLimits kNvidiaChips[] = {
    {70, 64, 32, 96, 0, 256}, {72, 64, 32, 96, 0, 256}, {75, 32, 16, 64, 0, 256}, {80, 64, 32, 164},
    {86, 48, 16, 100},        {87, 48, 16, 164},        {89, 48, 24, 100},        {90, 64, 32, 228},
    {100, 64, 32, 228},       {103, 64, 32, 228},       {120, 48, 24, 100},       {121, 48, 24, 100}};
constexpr ChipLimits kCdnaChip{0, 32, 32, 64, 0, 512};  // MI200 and MI300.

// On all of these chips a scheduler has 512 registers for each lane, handed out in eights.
constexpr int kLaneRegisters = 512, kRegisterGranule = 8;

bool is_cdna(const ProfiledKernel& kernel) {
  const std::string& name = kernel.device.name;
  return name == "gfx90a" || name.starts_with("gfx94") || name.find("MI2") != std::string::npos ||
         name.find("MI30") != std::string::npos;
}

const ChipLimits* limits_of(const ProfiledKernel& kernel) {
  if (kernel.device.vendor == Vendor::kAmd) return is_cdna(kernel) ? &kCdnaChip : nullptr;
  const auto* chip = std::ranges::find(kNvidiaChips, kernel.device.capability, &ChipLimits::capability);
  return chip == std::end(kNvidiaChips) ? nullptr : chip;
}

int64_t rounded_up(int64_t value, int64_t granule) { return (value + granule - 1) / granule * granule; }

// `blocks` is in the order of OccupancyLimiter, so a tie goes to the limit that costs nothing.
Occupancy under_least_limit(const std::array<int64_t, 4>& blocks) {
  const auto* least = std::ranges::min_element(blocks);
  return {.limiter = static_cast<OccupancyLimiter>(least - blocks.begin()),
          .blocks_per_multiprocessor = *least};
}

std::optional<Occupancy> reported_occupancy(const Metrics& metrics) {
  const std::optional<double> theoretical = metrics.find(ncu::kTheoreticalOccupancy);
  if (!theoretical || !metrics.find(ncu::kLimitWarps)) return std::nullopt;
  const auto limit = [&](std::string_view name) {
    return static_cast<int64_t>(std::max(0.0, std::min(1e6, metrics.find(name).value_or(1e6))));
  };
  Occupancy occupancy = under_least_limit({limit(ncu::kLimitWarps), limit(ncu::kLimitRegisters),
                                           limit(ncu::kLimitShared), limit(ncu::kLimitBlocks)});
  occupancy.theoretical = *theoretical / 100;
  return occupancy;
}

std::optional<Occupancy> computed_occupancy(const ProfiledKernel& kernel) {
  const ChipLimits* chip = limits_of(kernel);
  const LaunchFacts& launch = kernel.launch;
  if (chip == nullptr || launch.threads_per_block() == 0 || launch.registers == 0) return std::nullopt;
  const int warp_size = warp_size_of(kernel);
  const int64_t warps = rounded_up(launch.threads_per_block(), warp_size) / warp_size;
  const int64_t shared = rounded_up(launch.shared_bytes + chip->reserved_shared_bytes, chip->shared_granule);
  Occupancy occupancy = under_least_limit(
      {chip->warps / warps, kLaneRegisters / rounded_up(launch.registers, kRegisterGranule) * 4 / warps,
       shared == 0 ? chip->blocks : chip->shared_kibibytes * 1024 / shared, chip->blocks});
  if (occupancy.blocks_per_multiprocessor == 0) return std::nullopt;
  occupancy.theoretical = static_cast<double>(occupancy.blocks_per_multiprocessor * warps) / chip->warps;
  return occupancy;
}

}  // namespace

std::string_view name_of(OccupancyLimiter limiter) {
  static constexpr std::string_view kNames[] = {"warps", "registers", "shared memory", "blocks"};
  return kNames[static_cast<int>(limiter)];
}

int warp_size_of(const ProfiledKernel& kernel) {
  if (kernel.device.vendor != Vendor::kAmd) return 32;
  if (is_cdna(kernel) || kernel.metrics.or_zero(amd::kWaveSize) == 64) return 64;
  return kernel.metrics.or_zero(amd::kWaveSize) == 32 ? 32 : 0;
}

std::optional<Occupancy> occupancy_of(const ProfiledKernel& kernel) {
  std::optional<Occupancy> occupancy = reported_occupancy(kernel.metrics);
  if (!occupancy) occupancy = computed_occupancy(kernel);
  const auto achieved = kernel.metrics.find(kernel.device.vendor == Vendor::kAmd ? amd::kAchievedOccupancy
                                                                                 : ncu::kAchievedOccupancy);
  if (occupancy && achieved) occupancy->achieved = *achieved / 100;
  return occupancy;
}

}  // namespace fusewright
