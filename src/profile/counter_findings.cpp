// Faults that show in hardware counters, or in a listing. A gain is the share of a unit's work that is waste,
// times how busy that unit is, and no more than the bytes that must move leave room for.
#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "profile/amd_metrics.h"
#include "profile/analysis.h"
#include "profile/ncu_metrics.h"
#include "profile/roofline.h"

namespace fusewright {
namespace {

constexpr double kReachableDram = 0.92;
constexpr double kCostly = 0.3;
constexpr double kSectorBytes = 32;
// The share of an fp32 kernel's time that tensor cores save, at TF32 or narrower.
constexpr double kTensorCoreSaving = 0.75;

constexpr std::string_view kBankFix =
    "Pad each row of the shared tile by one element, or swizzle its columns (column ^ row), so that a warp's "
    "lanes use different banks.";
constexpr std::string_view kSpillFix =
    "Keep fewer values live (smaller tiles, less unrolling), allow more registers (__launch_bounds__, "
    "maxnreg), and index private arrays only by constants.";
constexpr std::string_view kDivergenceFix =
    "Branch on values that a whole warp shares, or regroup the work so that neighbouring threads take the "
    "same path.";
constexpr std::string_view kTensorFix =
    "If this is a matrix product or a convolution, move it to the matrix units (tl.dot, mma, wgmma, MFMA) in "
    "fp16, bf16 or TF32.";

class CounterRules {
 public:
  CounterRules(const ProfiledKernel& kernel, const KernelAnalysis& analysis)
      : kernel_(kernel), metrics_(kernel.metrics), busy_(analysis.throughput) {}

  std::vector<Finding> apply() {
    if (kernel_.device.vendor == Vendor::kAmd) {
      check_amd_counters();
      check_amd_listing();
    } else {
      check_coalescing();
      check_banks();
      check_spills();
      check_divergence();
      check_tensor_cores();
      check_fp64();
    }
    check_local_bytes();
    return std::move(findings_);
  }

 private:
  double ratio(std::string_view part, std::string_view whole) const {
    return metrics_.or_zero(whole) > 0 ? metrics_.or_zero(part) / metrics_.or_zero(whole) : 0;
  }
  double share(std::string_view percent) const { return metrics_.or_zero(percent) / 100; }

  // `needed` is the part of the DRAM traffic that would remain.
  double room(double needed = 1) const { return 1 - busy_.dram.value_or(0) * needed / kReachableDram; }

  void add(std::string_view id, double gain, std::string_view metric, std::string evidence,
           std::string_view fix) {
    findings_.push_back({std::string(id), gain, std::string(metric), metrics_.or_zero(metric),
                         std::move(evidence), std::string(fix)});
  }

  // A fault that costs much is shown even where it has little room to gain, since fusing would expose it.
  void cap_gain(double most) {
    Finding& finding = findings_.back();
    finding.masked = finding.gain >= kCostly && most < kLeastGain;
    finding.gain = std::clamp(most, 0.0, std::max(0.0, finding.gain));
    if (finding.masked) finding.evidence += "; for now DRAM is the limit, and hides it";
  }

  void check_coalescing() {
    const double waste = ratio(ncu::kExcessSectors, ncu::kGlobalSectors);
    if (waste <= 0) return;
    // A cache may absorb the waste. It has not if DRAM moved more than the threads asked for.
    const double asked_bytes = metrics_.or_zero(ncu::kGlobalSectors) * (1 - waste) * kSectorBytes;
    const double dram_bytes = busy_.dram_bytes_per_second.value_or(0) * kernel_.mean_us().value_or(0) * 1e-6;
    add("uncoalesced-access", waste * memory_weight(), ncu::kExcessSectors,
        fmt::format("{} of the 32-byte sectors that global accesses touch are not needed",
                    format_share(waste)),
        "Let neighbouring threads touch neighbouring addresses: swap the indices, split arrays of "
        "structures, or transpose through shared memory.");
    cap_gain(room(dram_bytes > asked_bytes ? asked_bytes / dram_bytes : 1));
  }

  // How much of the time memory accounts for: its own load, or all of the time that nothing else explains.
  double memory_weight() const {
    return std::max(busy_.memory.value_or(0), 1 - busy_.compute.value_or(0.5) / 0.6);
  }

  void check_banks() {
    const double waste = ratio(ncu::kExcessWavefronts, ncu::kSharedWavefronts);
    if (waste <= 0 || waste >= 1) return;
    const double load = metrics_.find(ncu::kSharedBusy) ? share(ncu::kSharedBusy) : busy_.l1.value_or(0.5);
    add("bank-conflicts", waste * load, ncu::kExcessWavefronts,
        fmt::format("a shared-memory access takes {:.1f} times the cycles that it needs", 1 / (1 - waste)),
        kBankFix);
    cap_gain(room());
  }

  void check_spills() {
    const bool itemised = metrics_.find(ncu::kLocalLoads).has_value();
    const double local = itemised ? metrics_.or_zero(ncu::kLocalLoads) + metrics_.or_zero(ncu::kLocalStores)
                                  : metrics_.or_zero(ncu::kSpillRequests);
    if (local <= 0) return;
    double accesses = local;
    for (const auto& name : {ncu::kGlobalLoads, ncu::kGlobalStores, ncu::kSharedLoads, ncu::kSharedStores}) {
      accesses += metrics_.or_zero(name);
    }
    // The details page has no count of accesses; about a quarter of most kernels' instructions are.
    if (!itemised) accesses = std::max(local, metrics_.or_zero(ncu::kInstructions) / 4);
    add("register-spills", local / accesses * memory_weight(),
        itemised ? ncu::kLocalLoads : ncu::kSpillRequests,
        fmt::format("{}{} of memory instructions go to local memory, at {} registers for each thread",
                    itemised ? "" : "about ", format_share(local / accesses), kernel_.launch.registers),
        kSpillFix);
  }

  void check_divergence() {
    // Lanes that a block of an odd size never had are another finding's.
    const int64_t threads = kernel_.launch.threads_per_block();
    const int64_t warps = (threads + 31) / 32;
    const double lanes = threads > 0 ? static_cast<double>(threads) / warps : 32;
    const double active = metrics_.find(ncu::kActiveThreads).value_or(lanes);
    if (active > 0.7 * lanes) return;
    add("divergence", (1 - active / lanes) * busy_.compute.value_or(0.5), ncu::kActiveThreads,
        fmt::format("{:.1f} of a warp's 32 threads take part in the average instruction", active),
        kDivergenceFix);
    cap_gain(room());
  }

  // A matrix product shows as many multiply-adds that are fed by loads and that reuse what DRAM delivers.
  void check_tensor_cores() {
    if (!busy_.tensor || *busy_.tensor > 0.01 || kernel_.device.capability < 70) return;
    const double issued = share(ncu::kIssueBusy);
    const double fma = std::max(share(ncu::kFmaBusy), share(ncu::kFp16Busy));
    if (fma < 0.08 || fma < 0.2 * issued || fma < 2 * busy_.dram.value_or(0)) return;
    if (const auto ffma = metrics_.find(ncu::kFfmaPerCycle); ffma && share(ncu::kFp16Busy) < 0.08) {
      // That pipe also multiplies integers.
      if (*ffma / (128.0 * std::max(1, kernel_.device.multiprocessors)) < 0.25 * fma) return;
    }
    const double loads =
        ratio(ncu::kGlobalLoads, ncu::kInstructions) + ratio(ncu::kSharedLoads, ncu::kInstructions);
    if (metrics_.find(ncu::kGlobalLoads) && metrics_.find(ncu::kInstructions) ? loads < 0.02
                                                                              : busy_.l1.value_or(0) < 0.2)
      return;
    add("idle-tensor-cores", std::min(kTensorCoreSaving * busy_.compute.value_or(fma), room()),
        ncu::kTensorBusy,
        fmt::format("the tensor cores are idle while the plain multiply-add units are {} busy",
                    format_share(fma)),
        kTensorFix);
  }

  void check_fp64() {
    const double arithmetic = share(ncu::kFp64Busy);
    // Where fp64 itself is fast, the time goes to converting floats to doubles and back.
    const double conversions = arithmetic >= 0.05 ? share(ncu::kConversionBusy) : 0;
    const double load = std::max(arithmetic, conversions);
    if (load < 0.4) return;
    add("fp64-arithmetic", std::min(load / 2, room()), ncu::kFp64Busy,
        fmt::format("the fp64 units are {} busy{}", format_share(arithmetic),
                    conversions > arithmetic
                        ? ", and the unit that converts to and from fp64 " + format_share(conversions)
                        : ""),
        "If float is enough, write literals as 0.5f and call expf and sqrtf: one double operand widens the "
        "whole expression.");
  }

  void check_amd_counters() {
    const double conflicts = share(amd::kBankConflictTime);
    add("bank-conflicts", conflicts, amd::kBankConflictTime,
        fmt::format("LDS is stalled by bank conflicts for {} of the time", format_share(conflicts)),
        kBankFix);
    if (const double active = share(amd::kActiveLanes); active > 0 && active < 0.7) {
      add("divergence", (1 - active) * busy_.compute.value_or(0.5), amd::kActiveLanes,
          fmt::format("{} of a wave's lanes take part in the average instruction", format_share(active)),
          kDivergenceFix);
    }
    if (busy_.tensor == 0 && share(amd::kVectorBusy) > 0.6 && share(amd::kActiveLanes) > 0.9) {
      add("idle-tensor-cores", kTensorCoreSaving * share(amd::kVectorBusy), amd::kMatrixBusy,
          fmt::format("the matrix cores are idle while the vector units are {} busy",
                      format_share(share(amd::kVectorBusy))),
          kTensorFix);
    }
  }

  void check_amd_listing() {
    if (const double scratch = metrics_.or_zero(amd::kScratchAccesses); scratch > 0) {
      const double accesses =
          scratch + metrics_.or_zero(amd::kGlobalAccesses) + metrics_.or_zero(amd::kLdsAccesses);
      add("register-spills", std::max(kLeastGain, 0.8 * scratch / accesses), amd::kScratchAccesses,
          fmt::format("{} of {} memory instructions go to scratch", scratch, accesses), kSpillFix);
    }
    const double fma = ratio(amd::kFusedMultiplyAdds, amd::kInstructions);
    if (fma > 0.25 && metrics_.or_zero(amd::kLdsAccesses) >= 4 && !metrics_.find(amd::kMatrixInstructions)) {
      add("idle-tensor-cores", kTensorCoreSaving * fma, amd::kMatrixInstructions,
          fmt::format("{} of the instructions are multiply-adds fed from LDS, and none uses the matrix cores",
                      format_share(fma)),
          kTensorFix);
    }
  }

  // With no count of accesses, a stack that is large beside the registers is the only sign.
  void check_local_bytes() {
    const auto bytes = static_cast<double>(kernel_.launch.local_bytes);
    if (bytes == 0 || metrics_.find(amd::kInstructions)) return;
    add("register-spills", std::min(0.5, bytes / (bytes + 4 * std::max(32, kernel_.launch.registers))),
        "local_bytes", fmt::format("each thread keeps {} in local memory", format_bytes(bytes)), kSpillFix);
    findings_.back().value = bytes;
  }

  const ProfiledKernel& kernel_;
  const Metrics& metrics_;
  const Throughput& busy_;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> counter_findings(const ProfiledKernel& kernel, const KernelAnalysis& analysis) {
  return CounterRules(kernel, analysis).apply();
}

}  // namespace fusewright
