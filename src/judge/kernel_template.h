#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace fusewright {

// Writes a kernel in `language` ("triton" or "cuda"), its reference and its test cases, and gives their
// paths. Writes none if any exists, unless `overwrite` is set.
std::vector<Path> write_kernel_template(const Path& folder, const std::string& language, bool overwrite);

}  // namespace fusewright
