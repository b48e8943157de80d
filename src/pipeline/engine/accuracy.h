#pragma once

#include "base/array.h"

namespace fusewright {

// How far results are from their references, over any number of frames. Equal infinities, and NaN against
// NaN, are left out; any other difference in those makes the errors infinite.
class Accuracy {
 public:
  // The shapes must be equal.
  void add(const Array& result, const Array& reference);

  // The mean of |error| / max(|reference|, floor), in percent. The floor is 1% of that frame's root mean
  // square, or 1 if it is all zeros.
  double mape() const { return mean(100 * relative_errors_); }
  double mse() const { return mean(squared_errors_); }
  double largest_difference() const { return largest_; }
  double cosine() const;
  double relative_error() const;  // Of the whole, in the L2 norm.

 private:
  double mean(double total) const { return count_ > 0 ? total / count_ : 0; }

  double count_ = 0;
  double relative_errors_ = 0;
  double squared_errors_ = 0;
  double largest_ = 0;
  double products_ = 0;
  double squared_results_ = 0;
  double squared_references_ = 0;
};

// For each row of [rows, classes]: the share of the reference's best `k` that are among the result's. Gives
// their sum.
double top_k_agreement(const Array& result, const Array& reference, int64_t k);

// An image whose channels are last, in PyTorch's order.
Array with_channels_second(const Array& image);

// The rows, in the order of their coordinates.
Array sorted_by_coordinates(const Array& rows, const Array& coordinates);

}  // namespace fusewright
