#pragma once

#include <optional>
#include <string>
#include <vector>

#include "profile/occupancy.h"
#include "profile/profile.h"

namespace fusewright {

struct Finding {
  std::string id;   // "bank-conflicts".
  double gain = 0;  // The share of the time that mending it is estimated to save.
  std::string metric;
  double value = 0;  // Of the metric.
  std::string evidence;
  std::string fix;
  bool masked = false;  // Costly in itself, but DRAM would hold the kernel to nearly the same time.
};

// How busy each part of the chip was, as a share of its peak.
struct Throughput {
  std::optional<double> compute, memory, dram, l1, l2, tensor;
  std::optional<double> dram_bytes_per_second, l1_hit_rate, l2_hit_rate;
};

struct Stall {
  std::string reason;  // "long_scoreboard".
  double share = 0;    // Of all warps' cycles.
};

struct KernelAnalysis {
  Throughput throughput;
  std::optional<double> roofline_share;
  std::optional<Occupancy> occupancy;
  std::vector<Stall> stalls;      // Largest first.
  std::string bound;              // "memory", "compute" or "latency"; empty without counters.
  std::string advice;             // What to try when no finding is left.
  std::vector<Finding> findings;  // Largest gain first.
};

// Findings that would save less than this are left out, unless they are masked.
inline constexpr double kLeastGain = 0.1;

// Uses whatever the kernel has, from launch facts alone to a full set of counters. Without counters, the
// share of the roofline that it reached says how much there is to gain.
KernelAnalysis analyse_kernel(const ProfiledKernel& kernel,
                              std::optional<double> roofline_share = std::nullopt);

// Gains are shares of the timeline's span.
std::vector<Finding> timeline_findings(const Profile& profile);

// The rules behind analyse_kernel. They see all of the analysis but its findings.
std::vector<Finding> launch_findings(const ProfiledKernel& kernel, const KernelAnalysis& analysis);
std::vector<Finding> counter_findings(const ProfiledKernel& kernel, const KernelAnalysis& analysis);

}  // namespace fusewright
