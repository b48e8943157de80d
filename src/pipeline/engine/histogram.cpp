#include "pipeline/engine/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>

namespace fusewright {
namespace {

constexpr int kDroppedBits = 15;
constexpr int kEvenBins = 2048;

float bin_start(size_t bin) { return std::bit_cast<float>(static_cast<uint32_t>(bin << kDroppedBits)); }

// Of the histogram, clipped after `kept.size()` bins, from the same with each level's mass spread over its
// bins.
double divergence(std::span<const double> kept, double clipped, double total, int levels) {
  double sum = 0;
  for (int level = 0; level < levels; ++level) {
    const size_t first = kept.size() * level / levels;
    const auto bins = kept.subspan(first, kept.size() * (level + 1) / levels - first);
    const auto used = static_cast<double>(std::ranges::count_if(bins, [](double mass) { return mass > 0; }));
    const double rounded = std::max(
        std::accumulate(bins.begin(), bins.end(), 0.0) / std::max(used, 1.0) / (total - clipped), 1e-12);
    for (const double& mass : bins) {
      const double share = (mass + (&mass == &kept.back() ? clipped : 0)) / total;
      if (share > 0) sum += share * std::log(share / rounded);
    }
  }
  return sum;
}

}  // namespace

void MagnitudeHistogram::add(const Array& values) {
  for (int64_t each = 0, count = values.count(); each < count; ++each) {
    const auto value = static_cast<float>(values[each]);
    is_finite_ &= std::isfinite(value);
    if (value == 0 || !std::isfinite(value)) continue;
    has_negatives_ |= value < 0;
    largest_ = std::max(largest_, std::abs(value));
    ++counts_[std::bit_cast<uint32_t>(std::abs(value)) >> kDroppedBits];
  }
}

float MagnitudeHistogram::percentile(double percent) const {
  double left = std::accumulate(counts_.begin(), counts_.end(), 0.0) * percent / 100;
  size_t bin = 0;
  for (; left > 0 && bin < counts_.size(); ++bin) left -= static_cast<double>(counts_[bin]);
  return std::min(bin_start(bin), largest_);
}

float MagnitudeHistogram::least_divergent(int levels) const {
  if (largest_ == 0) return 0;
  std::vector<double> even(kEvenBins);
  for (size_t bin = 0; bin < counts_.size(); ++bin) {
    if (counts_[bin] == 0) continue;
    const auto place = [&](size_t edge) {
      return std::min(static_cast<int>(bin_start(edge) / largest_ * kEvenBins), kEvenBins - 1);
    };
    const int first = place(bin);
    const int last = place(bin + 1);
    for (int each = first; each <= last; ++each)
      even[each] += static_cast<double>(counts_[bin]) / (last - first + 1);
  }
  const double total = std::accumulate(even.begin(), even.end(), 0.0);
  std::pair<double, int> best = {INFINITY, kEvenBins};
  for (int end = levels; end <= kEvenBins; end += 8) {
    const double clipped = std::accumulate(even.begin() + end, even.end(), 0.0);
    if (clipped < total / 100)
      best = std::min(best, {divergence(std::span(even).first(end), clipped, total, levels), end});
  }
  return largest_ * static_cast<float>(best.second) / kEvenBins;
}

}  // namespace fusewright
