#include "runtime/replay.h"

#include <algorithm>

#include "plan/overlap.h"

namespace fusewright {
namespace {

constexpr size_t kFewestRecordedSteps = 3;
constexpr size_t kMostRecordings = 16;

}  // namespace

Replay::Replay(Device& device, Executor& executor, std::span<const Step> steps)
    : device_(device), executor_(executor), steps_(steps) {
  for (const Step& step : steps)
    starts_early_.push_back(&step != steps.data() && may_start_early(executor.plan().kernels[step.kernel]));
}

void Replay::launch_singly() {
  for (size_t each = 0; each < steps_.size(); ++each) {
    device_.overlap_launches(starts_early_[each]);
    executor_.run_step(steps_[each]);
  }
  device_.overlap_launches(false);
}

void Replay::run() {
  const std::vector<int64_t>& sizes = executor_.symbols();
  auto found = recordings_.find(sizes);
  if (found == recordings_.end() && runs_ > 0 && sizes == last_sizes_ && size() >= kFewestRecordedSteps) {
    if (recordings_.size() == kMostRecordings) {
      recordings_.erase(
          std::ranges::min_element(recordings_, {}, [](const auto& each) { return each.second.last_run; }));
    }
    found = recordings_.emplace(sizes, Recording{device_.record([&] { launch_singly(); })}).first;
  }
  last_sizes_ = sizes;
  ++runs_;
  if (found == recordings_.end()) return launch_singly();
  found->second.last_run = runs_;
  found->second.play ? found->second.play() : launch_singly();
}

}  // namespace fusewright
