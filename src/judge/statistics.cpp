#include "judge/statistics.h"

#include <cmath>
#include <numeric>
#include <random>

#include "measure/timer.h"

namespace fusewright {
namespace {

constexpr int kResamples = 1000;
constexpr double kShortestUs = 1e-3;  // A call that launches nothing takes no time on a GPU.

double variance_of_mean(const std::vector<double>& values) {
  const double mean = mean_of(values), count = static_cast<double>(values.size());
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return squares / (count * std::max(count - 1, 1.0));
}

}  // namespace

Speedup speedup_over(const std::vector<double>& baseline_us, const std::vector<double>& kernel_us,
                     double margin) {
  std::mt19937 random(0);
  const auto resampled = [&](const std::vector<double>& samples) {
    std::vector<double> drawn(samples.size());
    for (double& sample : drawn) sample = samples[random() % samples.size()];
    return drawn;
  };
  const auto median = [](const std::vector<double>& samples) {
    return std::max(quantile(samples, 0.5), kShortestUs);
  };
  std::vector<double> ratios(kResamples);
  for (double& ratio : ratios) {
    ratio = median(resampled(baseline_us));
    ratio /= median(resampled(kernel_us));
  }
  Speedup speedup{median(baseline_us) / median(kernel_us), quantile(ratios, 0.025), quantile(ratios, 0.975)};
  speedup.tie = speedup.low <= 1 + margin && speedup.high >= 1 / (1 + margin);
  return speedup;
}

double mean_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double geometric_mean(const std::vector<double>& values) {
  std::vector<double> logarithms = values;
  for (double& value : logarithms) value = std::log(value);
  return std::exp(mean_of(logarithms));
}

bool means_differ(const std::vector<double>& first, const std::vector<double>& second, double rounding) {
  const double chance = 7 * std::sqrt(variance_of_mean(first) + variance_of_mean(second));
  return std::abs(mean_of(first) - mean_of(second)) > chance + rounding * std::abs(mean_of(second));
}

}  // namespace fusewright
