#pragma once

// The precision promise, and the one place that checks it. A float output passes if, against float64,
//   its relative L2 error is at most twice eager's, plus 8 epsilon (half an epsilon for narrower types), and
//   its worst element is within four times eager's worst, plus four times that slack.
// Where eager or the truth is not finite, it may follow either. An integer output may differ from both only
// twice as often as they differ from each other.

#include <string>

#include "base/dtype.h"
#include "base/json_fwd.h"
#include "driver/cuda.h"
#include "driver/hardware.h"
#include "toolchain/nvrtc.h"

namespace fusewright {

// Three dense arrays in the same memory. For integers, `truth` has the same dtype as the others.
struct Compared {
  const void* value;
  const void* eager;
  const void* truth;
  int64_t count;
  DType dtype;
  DType truth_dtype = DType::kF64;
  double allowance = 0;  // Added to the slack, for a kernel that never made the promise.
};

struct Comparison {
  std::string fault;  // Empty if the value passes.
  double error = 0;   // Relative L2.
  double eager_error = 0;
  double allowed_error = 0;
  double worst = 0;  // The largest difference, over the truth's largest element.
  double eager_worst = 0;
  double largest_from_eager = 0;  // The largest absolute difference between value and eager.
  int64_t mismatches = 0;
  int64_t place = -1;  // The flat index of the first mismatch, or else of the worst element.

  bool passed() const { return fault.empty(); }
};

void to_json(Json& json, const Comparison& comparison);

class Comparer {
 public:
  virtual ~Comparer() = default;
  virtual Comparison compare(const Compared& compared) const = 0;
};

class CpuComparer : public Comparer {
 public:
  Comparison compare(const Compared& compared) const override;
};

// Nothing but a few sums leaves the device, which must be current.
class GpuComparer : public Comparer {
 public:
  GpuComparer(const GpuFacts& gpu, const Nvrtc& nvrtc);
  Comparison compare(const Compared& compared) const override;

 private:
  int max_blocks_;
  cuda::Module kernel_;
  cuda::Memory partial_sums_;
};

}  // namespace fusewright
