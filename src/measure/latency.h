#pragma once

#include <numeric>

#include "base/json.h"
#include "measure/timer.h"

namespace fusewright {

// One row of an engine's benchmark table.
inline Json latency_summary(const std::vector<double>& samples_us) {
  const auto ms = [&](double fraction) { return quantile(samples_us, fraction) / 1e3; };
  const double total_us = std::accumulate(samples_us.begin(), samples_us.end(), 0.0);
  return {{"runs", samples_us.size()},
          {"min_ms", ms(0)},
          {"mean_ms", total_us / 1e3 / static_cast<double>(samples_us.size())},
          {"p50_ms", ms(0.5)},
          {"p95_ms", ms(0.95)},
          {"p99_ms", ms(0.99)},
          {"max_ms", ms(1)}};
}

}  // namespace fusewright
