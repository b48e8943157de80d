#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "profile/profile.h"

namespace fusewright {

inline constexpr std::string_view kFullNcuCommand = "ncu --set full -o REPORT PROGRAM [ARGUMENTS]";

// The Nsight Compute metrics that the analysis reads.
namespace ncu {

using Name = const std::string_view;

inline constexpr Name kDuration = "gpu__time_duration.sum";
inline constexpr Name kComputeBusy = "sm__throughput.avg.pct_of_peak_sustained_elapsed";
inline constexpr Name kMemoryBusy = "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed";
inline constexpr Name kDramBusy = "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed";
inline constexpr Name kL1Busy = "l1tex__throughput.avg.pct_of_peak_sustained_active";
inline constexpr Name kL2Busy = "lts__throughput.avg.pct_of_peak_sustained_elapsed";
inline constexpr Name kDramRate = "dram__bytes.sum.per_second";
inline constexpr Name kL1HitRate = "l1tex__t_sector_hit_rate.pct";
inline constexpr Name kL2HitRate = "lts__t_sector_hit_rate.pct";

inline constexpr Name kDeviceName = "device__attribute_display_name";
inline constexpr Name kMajor = "device__attribute_compute_capability_major";
inline constexpr Name kMinor = "device__attribute_compute_capability_minor";
inline constexpr Name kDeviceSms = "device__attribute_multiprocessor_count";
inline constexpr Name kLaunchSms = "launch__sm_count";
inline constexpr Name kGridSize = "launch__grid_size";
inline constexpr Name kBlockSize = "launch__block_size";
inline constexpr Name kRegisters = "launch__registers_per_thread";
inline constexpr Name kStaticShared = "launch__shared_mem_per_block_static";
inline constexpr Name kDynamicShared = "launch__shared_mem_per_block_dynamic";
inline constexpr Name kWaves = "launch__waves_per_multiprocessor";

inline constexpr Name kLimitBlocks = "launch__occupancy_limit_blocks";
inline constexpr Name kLimitRegisters = "launch__occupancy_limit_registers";
inline constexpr Name kLimitShared = "launch__occupancy_limit_shared_mem";
inline constexpr Name kLimitWarps = "launch__occupancy_limit_warps";
inline constexpr Name kTheoreticalOccupancy = "sm__maximum_warps_per_active_cycle_pct";
inline constexpr Name kAchievedOccupancy = "sm__warps_active.avg.pct_of_peak_sustained_active";

inline constexpr Name kGlobalSectors = "memory_l2_theoretical_sectors_global";
inline constexpr Name kExcessSectors = "derived__memory_l2_theoretical_sectors_global_excessive";
inline constexpr Name kSharedWavefronts = "memory_l1_wavefronts_shared";
inline constexpr Name kExcessWavefronts = "derived__memory_l1_wavefronts_shared_excessive";
inline constexpr Name kBranches = "smsp__inst_executed_op_branch.sum";
inline constexpr Name kSharedBusy =
    "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum.pct_of_peak_sustained_elapsed";

inline constexpr Name kInstructions = "smsp__inst_executed.sum";
inline constexpr Name kLocalLoads = "sass__inst_executed_local_loads";
inline constexpr Name kLocalStores = "sass__inst_executed_local_stores";
inline constexpr Name kGlobalLoads = "sass__inst_executed_global_loads";
inline constexpr Name kGlobalStores = "sass__inst_executed_global_stores";
inline constexpr Name kSharedLoads = "sass__inst_executed_shared_loads";
inline constexpr Name kSharedStores = "sass__inst_executed_shared_stores";
inline constexpr Name kSpillRequests = "derived__local_spilling_requests";
inline constexpr Name kActiveThreads = "smsp__thread_inst_executed_pred_on_per_inst_executed.ratio";

inline constexpr Name kIssueBusy = "smsp__issue_active.avg.pct_of_peak_sustained_active";
inline constexpr Name kFmaBusy = "sm__pipe_fma_cycles_active.avg.pct_of_peak_sustained_active";
inline constexpr Name kFp16Busy = "sm__inst_executed_pipe_fp16.avg.pct_of_peak_sustained_active";
inline constexpr Name kFp64Busy = "sm__pipe_fp64_cycles_active.avg.pct_of_peak_sustained_active";
inline constexpr Name kConversionBusy = "sm__inst_executed_pipe_xu.avg.pct_of_peak_sustained_active";
inline constexpr Name kTensorBusy = "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_active";
inline constexpr Name kFfmaPerCycle = "smsp__sass_thread_inst_executed_op_ffma_pred_on.sum.per_cycle_elapsed";

// A stall's metric is the prefix, its reason, then the suffix.
inline constexpr Name kStallPrefix = "smsp__average_warps_issue_stalled_";
inline constexpr Name kStallSuffix = "_per_issue_active.ratio";

}  // namespace ncu

bool is_analysed_metric(std::string_view name);

// The metric that ncu's details page shows under a label. `group` is its "Body Item Label", if it has one.
std::optional<std::string> metric_with_label(std::string_view label, std::string_view unit,
                                             std::string_view group);

// Sets the kernel's time, device and launch facts from its metrics.
void fill_from_ncu_metrics(ProfiledKernel& kernel);

struct MissingSection {
  std::string_view section;
  std::string_view needed_for;
};

// The sections that no kernel of the profile has.
std::vector<MissingSection> missing_sections(const Profile& profile);

// The flags that make ncu collect what the analysis reads, in fewer passes than --set full.
std::vector<std::string> ncu_section_flags();

}  // namespace fusewright
