#include "driver/thread_pool.h"

#include <algorithm>

namespace fusewright {
namespace {

constexpr int kSpins = 200'000;

template <class T>
void wait_while_equal(const std::atomic<T>& value, T old) {
  for (int spin = 0; spin < kSpins; ++spin) {
    if (value.load() != old) return;
  }
  value.wait(old);
}

}  // namespace

ThreadPool::ThreadPool(int threads) : threads_(std::max(threads, 1)) {
  for (int thread = 1; thread < threads_; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
}

ThreadPool::~ThreadPool() {
  task_ = nullptr;
  ++round_;
  round_.notify_all();
}

void ThreadPool::run(int64_t count, const RangeTask& task) {
  if (count <= 1 || threads_ == 1) return task(0, count);
  count_ = count;
  task_ = &task;
  unfinished_ = threads_ - 1;
  ++round_;
  round_.notify_all();
  run_share(0);
  for (int left = unfinished_; left != 0; left = unfinished_) wait_while_equal(unfinished_, left);
}

void ThreadPool::serve(int thread) {
  for (uint32_t seen = 0;; ++seen) {
    wait_while_equal(round_, seen);
    if (task_ == nullptr) return;
    run_share(thread);
    --unfinished_;
    unfinished_.notify_one();
  }
}

void ThreadPool::run_share(int thread) const {
  const int64_t begin = count_ * thread / threads_;
  const int64_t end = count_ * (thread + 1) / threads_;
  if (begin < end) (*task_)(begin, end);
}

}  // namespace fusewright
