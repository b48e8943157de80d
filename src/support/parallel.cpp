#include "support/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "driver/hardware.h"

namespace fusewright {

void parallel_for_each(size_t count, const std::function<void(size_t)>& task) {
  std::atomic<size_t> next = 0;
  const auto drain = [&] {
    for (size_t index = next++; index < count; index = next++) task(index);
  };
  std::vector<std::future<void>> workers(std::min<size_t>(count, usable_cores()));
  for (auto& worker : workers) worker = std::async(std::launch::async, drain);
  for (auto& worker : workers) worker.get();
}

}  // namespace fusewright
