#pragma once

#include <vector>

#include "base/array.h"

namespace fusewright {

// The magnitudes that an activation took. Bins are 0.4% wide whatever the scale, so one pass is enough.
class MagnitudeHistogram {
 public:
  void add(const Array& values);

  bool has_negatives() const { return has_negatives_; }
  bool is_finite() const { return is_finite_; }
  float largest() const { return largest_; }
  float percentile(double percent) const;
  // The clipping point at which rounding to `levels` changes the distribution least, by KL divergence.
  float least_divergent(int levels) const;

 private:
  std::vector<int64_t> counts_ = std::vector<int64_t>(1 << 16);  // Zeros are left out: they are always exact.
  float largest_ = 0;
  bool has_negatives_ = false;
  bool is_finite_ = true;
};

}  // namespace fusewright
