#pragma once

#include "passes/group.h"

namespace fusewright {

// Where a product's factors or results are rounded to eleven bits or fewer, the work that follows it can use
// the GPU's approximate instructions. Each function is then right to about one part in a million.
Group with_rough_epilogue(Group group);

}  // namespace fusewright
