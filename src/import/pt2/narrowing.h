#pragma once

#include <vector>

#include "import/pt2/program.h"

namespace fusewright::pt2 {

// The same program for part of its range of sizes: each symbol goes no higher than its limit.
Program narrowed(Program program, const std::vector<int64_t>& limits);

}  // namespace fusewright::pt2
