#pragma once

#include <cstddef>
#include <functional>

namespace fusewright {

// Runs task(0) to task(count - 1) on all of this process's cores, and rethrows the first failure.
// For coarse work such as compiling; kernels use driver/thread_pool.h.
void parallel_for_each(size_t count, const std::function<void(size_t)>& task);

}  // namespace fusewright
