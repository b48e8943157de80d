#pragma once

#include <string>
#include <vector>

#include "passes/fusion.h"
#include "passes/target.h"
#include "profile/roofline.h"

namespace fusewright {

// One kernel of the compiler's, or one call that it leaves to a library.
struct GroupWork {
  std::string name;  // Its operators: "mm+add+relu".
  std::vector<std::string> layers;
  std::string place;  // In the model's source.
  bool is_library_call = false;
  bool flops_counted = true;  // False for a call whose arithmetic is not known, which counts as bytes alone.
  Work work;
};

struct ModelWork {
  std::vector<GroupWork> groups;  // Of each call; what only prepares weights is left out.
  double least_bytes = 0;         // If no group's result passed to another through memory.
};

// Counts at the largest sizes. fp32 convolutions count as TF32 where `peaks` has it, as PyTorch runs them.
ModelWork count_work(const Graph& graph, const std::vector<Region>& regions, const Peaks& peaks);

// What the passes should assume of a device that is known only by its peaks.
Target target_with_peaks(const Peaks& peaks);

}  // namespace fusewright
