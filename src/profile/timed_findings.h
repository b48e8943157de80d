#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "driver/hardware.h"
#include "profile/analysis.h"

namespace fusewright {

// The findings of `fusewright profile`, for a call that src/measure timed:
//   const auto kernels = analyse_timing(timing, gpu, floor_us / median_us);
//   report.data["kernels"] = timed_kernels_json(kernels);
//   report.text += timed_findings_text(kernels);
struct TimedKernel {
  ProfiledKernel kernel;
  KernelAnalysis analysis;
};

// `timing` is a Timing as JSON. Launches with equal facts are merged; copies and memsets are left out.
// `roofline_share` is that of the whole call, if it is known.
std::vector<TimedKernel> analyse_timing(const Json& timing, const GpuFacts& gpu,
                                        std::optional<double> roofline_share = std::nullopt);

Json timed_kernels_json(const std::vector<TimedKernel>& kernels);

// Each kernel that has findings, under its name. Empty if none has.
std::string timed_findings_text(const std::vector<TimedKernel>& kernels);

}  // namespace fusewright
