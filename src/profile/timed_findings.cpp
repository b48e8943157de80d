#include "profile/timed_findings.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/json.h"
#include "profile/report.h"
#include "support/encoding.h"

namespace fusewright {

std::vector<TimedKernel> analyse_timing(const Json& timing, const GpuFacts& gpu,
                                        std::optional<double> roofline_share) {
  const ProfiledDevice device{
      .name = gpu.name, .capability = gpu.capability, .multiprocessors = gpu.multiprocessors};
  std::vector<TimedKernel> kernels;
  for (const Json& activity : timing.at("activities")) {
    const LaunchFacts launch{.name = activity.at("name"),
                             .grid = activity.at("grid"),
                             .block = activity.at("block"),
                             .registers = activity.at("registers"),
                             .shared_bytes = activity.at("shared_bytes")};
    if (launch.blocks() == 0) continue;
    auto same =
        std::ranges::find_if(kernels, [&](const TimedKernel& seen) { return seen.kernel.launch == launch; });
    if (same == kernels.end()) same = kernels.insert(same, {{launch, device, 0, 0.0}});
    same->kernel.launches += 1;
    *same->kernel.total_us += activity.at("duration_us").get<double>();
  }
  for (TimedKernel& timed : kernels) timed.analysis = analyse_kernel(timed.kernel, roofline_share);
  return kernels;
}

Json timed_kernels_json(const std::vector<TimedKernel>& kernels) {
  Json json = Json::array();
  for (const TimedKernel& timed : kernels) json.push_back(kernel_json(timed.kernel, timed.analysis));
  return json;
}

std::string timed_findings_text(const std::vector<TimedKernel>& kernels) {
  std::string text;
  for (const auto& [kernel, analysis] : kernels) {
    if (analysis.findings.empty()) continue;
    text += fmt::format("{}:\n{}", kernel_label(kernel.launch.name), findings_text(analysis.findings));
  }
  return printable(text);
}

}  // namespace fusewright
