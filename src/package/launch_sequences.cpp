#include "package/launch_sequences.h"

#include <algorithm>

#include "plan/overlap.h"

namespace fusewright {
namespace {

// Less than the unit in which PyTorch takes memory from the driver.
constexpr int64_t kUnnoticedBytes = 1 << 20;
// The C library maps a much larger block afresh at each call, and each of its pages then faults.
constexpr int64_t kLargestArenaOnCpu = 16 << 20;

class SequenceFinder {
 public:
  SequenceFinder(const Plan& plan, const std::vector<Step>& steps)
      : plan_(plan), steps_(steps), uses_(allocations_of(plan, steps)), peak_(peak_bytes(plan, steps)) {}

  std::vector<LaunchSequence> run() {
    size_t first = 0;
    for (size_t end = 0; end <= steps_.size(); ++end) {
      if (end < steps_.size() && may_join(steps_[end])) continue;
      cover(first, end);
      first = end + 1;
    }
    return std::move(sequences_);
  }

 private:
  bool may_join(const Step& step) const {
    return step.kernel >= 0 && (!plan_.is_for_gpu() || may_start_early(plan_.kernels[step.kernel]));
  }

  // The ends go first, since it is their buffers that are held for longer than they are needed.
  void cover(size_t first, size_t end) {
    if (end < first + 2 || try_to_add(first, end) || try_to_add(first, end - 1) ||
        try_to_add(first + 1, end) || try_to_add(first + 1, end - 1))
      return;
    cover(first, (first + end) / 2);
    cover((first + end) / 2, end);
  }

  bool try_to_add(size_t first, size_t end) {
    if (end < first + 2) return false;
    std::set<int> own;
    int64_t held = 0;
    for (const auto& [buffer, use] : uses_) {
      if (use.first >= end || use.last < first) continue;
      use.first >= first&& use.last < end ? void(own.insert(buffer)) : void(held += use.bytes);
    }
    LaunchSequence sequence{std::span(steps_).subspan(first, end - first)};
    sequence.arena = arena_for(plan_, sequence.steps, own);
    if (held + sequence.arena.bytes > peak_ + kUnnoticedBytes) return false;
    if (!plan_.is_for_gpu() && sequence.arena.bytes > kLargestArenaOnCpu) return false;
    for (const Step& step : sequence.steps) {
      for (const int buffer : step.buffers) {
        if (own.insert(buffer).second) sequence.given.push_back(buffer);
      }
    }
    sequences_.push_back(std::move(sequence));
    return true;
  }

  const Plan& plan_;
  const std::vector<Step>& steps_;
  std::map<int, Allocation> uses_;
  int64_t peak_;
  std::vector<LaunchSequence> sequences_;
};

}  // namespace

std::vector<LaunchSequence> launch_sequences(const Plan& plan, const std::vector<Step>& steps) {
  return SequenceFinder(plan, steps).run();
}

}  // namespace fusewright
