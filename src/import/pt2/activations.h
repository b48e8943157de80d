#pragma once

#include <set>
#include <string>

#include "import/pt2/program.h"

namespace fusewright::pt2 {

// The tensors that an activation or a gate reads, either at once or after a reshape, a slice or a cast.
std::set<std::string> activated_tensors(const Program& program);

}  // namespace fusewright::pt2
