#pragma once

#include <vector>

namespace fusewright {

// The ratio of two median times, and its 95% interval from resampling both.
struct Speedup {
  double ratio = 0;
  double low = 0;
  double high = 0;
  bool tie = false;  // The interval comes within the margin of 1.
};

constexpr double tie_margin(bool on_gpu) { return on_gpu ? 0.02 : 0.05; }

Speedup speedup_over(const std::vector<double>& baseline_us, const std::vector<double>& kernel_us,
                     double margin);

double mean_of(const std::vector<double>& values);
double geometric_mean(const std::vector<double>& values);

// Whether two samples have means that differ beyond both chance (Welch's t above 7) and `rounding`.
bool means_differ(const std::vector<double>& first, const std::vector<double>& second, double rounding);

}  // namespace fusewright
