#include "judge/roofline_share.h"

namespace fusewright {

Json roofline_share(Court& court, const Json& case_facts, double time_us) {
  constexpr int kBeyondCaches = 128 << 20;
  const double bytes = case_facts["bytes"];
  double flops = 0;
  for (const Json& ran : case_facts["operators"]) flops += ran.value("flops", 0.0);
  const auto& gpu = court.options().gpu;
  const double floor_us =
      gpu ? 1e6 * bytes / gpu->memory_bytes_per_second
          : court.examiner("plain_read_us", {{"byte_count", kBeyondCaches}}).get<double>() * bytes /
                kBeyondCaches;
  // A CPU's floor is measured and its caches stay warm, so only a wide gap on large data means anything.
  const bool under_floor = gpu ? time_us < 0.8 * floor_us : bytes > 0x1p26 && time_us < 0.25 * floor_us;
  return {{"bytes", bytes},
          {"flops", flops},
          {"floor_us", floor_us},
          {"bound", "memory"},
          {"share", time_us > 0 ? Json(floor_us / time_us) : Json()},
          {"under_floor", under_floor}};
}

}  // namespace fusewright
