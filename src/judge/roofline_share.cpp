#include "judge/roofline_share.h"

#include <algorithm>

#include "base/dtype.h"
#include "profile/roofline.h"

namespace fusewright {
namespace {

// A device that is in no table has only its memory's rate, from the bus or from a plain read.
Peaks peaks_of(Court& court) {
  constexpr int kBeyondCaches = 128 << 20;
  const LocalDevice& device = court.options().device;
  if (const std::optional<Peaks> known = known_peaks(device)) return *known;
  if (device.gpu) return {.bytes_per_second = device.gpu->memory_bytes_per_second};
  const double read_us = court.examiner("plain_read_us", {{"byte_count", kBeyondCaches}});
  return {.bytes_per_second = kBeyondCaches / read_us * 1e6};
}

}  // namespace

Json roofline_share(Court& court, const Json& case_facts, double time_us) {
  const bool on_gpu = court.options().device.gpu.has_value();
  const Peaks peaks = peaks_of(court);
  Work work{.bytes = case_facts["bytes"]};
  double most_flops = 0;
  for (const Json& ran : case_facts["operators"]) {
    const double flops = ran.value("flops", 0.0);
    work.flops += flops;
    if (flops <= most_flops) continue;
    most_flops = flops;
    work.math = matrix_math(dtype_named(ran["dtype"].get<std::string>()).value_or(DType::kF32));
    if (on_gpu && work.math == Math::kF32 && ran["tf32"]) work.math = Math::kTF32;
  }
  const bool has_rate = peaks.flops_per_second.contains(work.math);
  const Roofline roofline = place_on_roofline(has_rate ? work : Work{.bytes = work.bytes}, peaks, time_us);

  // Split products let fp32 run on tensor cores, so only their rate is a floor for every kernel.
  double least_us = roofline.memory_us;
  if (on_gpu && peaks.flops_per_second.contains(Math::kF16) && work.math < Math::kF8) {
    least_us = std::max(least_us, 1e6 * work.flops / peaks.flops_per_second.at(Math::kF16));
  }
  // A CPU's rate is measured and its caches stay warm, so only a wide gap on large data means anything.
  const bool under_floor =
      on_gpu ? time_us < 0.8 * least_us : work.bytes > 0x1p26 && time_us < 0.25 * least_us;
  return {{"bytes", work.bytes},        {"flops", work.flops},
          {"math", name_of(work.math)}, {"floor_us", roofline.floor_us()},
          {"bound", roofline.bound()},  {"share", time_us > 0 ? Json(roofline.floor_us() / time_us) : Json()},
          {"under_floor", under_floor}};
}

}  // namespace fusewright
