#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "profile/roofline.h"
#include "profile/this_machine.h"
#include "profile/timed_findings.h"

namespace fusewright {

// All calls of one ATen operator with the same arguments.
struct BaselineOperator {
  std::string name;  // "aten::mm". Empty for kernels that no operator accounts for.
  std::vector<std::vector<int64_t>> shapes;
  int64_t calls = 0;
  double total_us = 0;
  Work work;  // Of one call.
  std::optional<Roofline>
      roofline;  // Of one call. It has a time only if the peaks are of the device that ran.
  std::vector<TimedKernel> kernels;
};

// What eager PyTorch does for one call of an expression or a model.
struct Baseline {
  std::string device, torch_version;
  double time_us = 0, spread_us = 0, host_us = 0;
  std::vector<BaselineOperator> operators;  // In order of their first calls.
  std::optional<Peaks> peaks;
  bool peaks_are_own = false;
  std::optional<double> floor_us;        // The sum of the operators' floors.
  std::optional<double> fused_floor_us;  // If no intermediate touched memory.

  std::optional<double> share() const {
    return peaks_are_own && floor_us && time_us > 0 ? std::optional(*floor_us / time_us) : std::nullopt;
  }
};

// `examined` is the answer of the Python host's baseline module. `hardware` is a card that the user named.
Baseline make_baseline(const Json& examined, const LocalDevice& device, const std::optional<Peaks>& hardware);

// Who wrote a kernel, from its name and the operator that launched it: "cuBLAS", "cuDNN", "ATen".
std::string_view library_of(std::string_view kernel, std::string_view aten_operator);

Json baseline_json(const Baseline& baseline);
std::string baseline_text(const Baseline& baseline, size_t top);

}  // namespace fusewright
