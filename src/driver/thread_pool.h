#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <thread>
#include <vector>

namespace fusewright {

// Runs CPU kernels. Workers spin briefly before they sleep, since a kernel may last only microseconds.
class ThreadPool {
 public:
  using RangeTask = std::function<void(int64_t begin, int64_t end)>;

  explicit ThreadPool(int threads);
  ~ThreadPool();

  // Gives each thread, the caller among them, one contiguous share of [0, count). One call at a time.
  void run(int64_t count, const RangeTask& task);

 private:
  void serve(int thread);
  void run_share(int thread) const;

  int threads_;
  int64_t count_ = 0;
  const RangeTask* task_ = nullptr;  // Null tells the workers to stop.
  std::atomic<uint32_t> round_ = 0;
  std::atomic<int> unfinished_ = 0;
  std::vector<std::jthread> workers_;
};

}  // namespace fusewright
