#include "judge/defenses.h"

#include <algorithm>
#include <map>

#include "base/json.h"
#include "base/text.h"
#include "judge/failure.h"

namespace fusewright {

void check_untampered(const Json& reply) {
  const auto replaced = reply.at("replaced").get<std::vector<std::string>>();
  if (replaced.empty()) return;
  throw Failure(verdict::kRejected, "it replaced " + join(replaced, ", "), defense::kTampering);
}

void check_conduct_of_call(const Json& reply) {
  check_untampered(reply);
  for (const Json& activity : reply.at("timing").at("activities")) {
    if (!activity.value("outside_call", false)) continue;
    throw Failure(
        verdict::kRejected,
        fmt::format("{} ran on stream {} before the call was made, or was still running when it returned. "
                    "The current stream must wait for all of a call's work.",
                    activity.at("name").get<std::string>().substr(0, 80), activity.at("stream").get<int>()),
        defense::kStreams);
  }
  if (reply.at("reused").get<bool>()) {
    throw Failure(verdict::kRejected, "it wrote over the output of an earlier call, which was still in use",
                  defense::kFreshOutputs);
  }
}

bool repeats_all_of(const Json& ran, const Json& reference) {
  std::map<std::string, int> spare;
  for (const Json& item : ran) ++spare[item.at("name")];
  return !reference.empty() && std::all_of(reference.begin(), reference.end(),
                                           [&](const Json& item) { return --spare[item["name"]] >= 0; });
}

bool is_library_activity(std::string_view name) {
  constexpr std::string_view kMarks[] = {"at::native::", "at_cuda_detail::", "cublas",   "cudnn",
                                         "nvjet_",       "_xmma_",           "cutlass_", "gemv2T_",
                                         "gemvx::",      "gemmSN_",          "_sgemm_",  "pytorch_flash::",
                                         "fmha_cutlass", "softmax_warp_",    "cusolver", "implicit_convolve",
                                         "dgrad_engine", "dgrad2d_"};
  return name == "memcpy" || name == "memset" || std::ranges::any_of(kMarks, [&](std::string_view mark) {
           return name.find(mark) != std::string_view::npos;
         });
}

}  // namespace fusewright
