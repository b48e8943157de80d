#pragma once

#include <vector>

#include "import/pt2/program.h"

namespace fusewright {

// Part of a dynamic model's range, which is compiled and tuned apart. Both have an entry per symbol.
struct SizeCase {
  std::vector<int64_t> limits;
  std::vector<int64_t> tuned_at;
};

// From the narrowest case to the whole range. A matmul wants other kernels for one row, for a few and for
// many, so a layer that both decodes and prefills gets all three.
std::vector<SizeCase> size_cases(const pt2::Program& program, const std::vector<int64_t>& example);

}  // namespace fusewright
