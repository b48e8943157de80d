#include "jobs/store/wakeups.h"

#include <algorithm>
#include <utility>

namespace fusewright {

Wakeups::Waiter::Waiter(Wakeups& wakeups, std::function<bool(const std::string&)> wants)
    : wakeups_(wakeups), wants_(std::move(wants)) {
  const std::lock_guard lock(wakeups_.mutex_);
  entry_ = wakeups_.waiters_.insert(wakeups_.waiters_.end(), this);
}

Wakeups::Waiter::~Waiter() {
  {
    const std::lock_guard lock(wakeups_.mutex_);
    wakeups_.waiters_.erase(entry_);
  }
  for (const std::string& topic : owed_) wakeups_.wake_one(topic);
}

bool Wakeups::Waiter::wait(Seconds limit) {
  std::unique_lock lock(wakeups_.mutex_);
  if (!woken_) owed_.clear();  // It has looked since, and found nothing.
  changed_.wait_for(lock, limit, [&] { return woken_; });
  return std::exchange(woken_, false);
}

void Wakeups::Waiter::settle(const std::string& topic) {
  const std::lock_guard lock(wakeups_.mutex_);
  // One that came after its look is for another job.
  const auto looked_for = owed_.end() - (woken_ ? 1 : 0);
  if (const auto found = std::find(owed_.begin(), looked_for, topic); found != looked_for) owed_.erase(found);
}

bool Wakeups::wake_one(const std::string& topic) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(
      waiters_, [&](Waiter* waiter) { return !waiter->woken_ && waiter->wants_(topic); });
  if (found == waiters_.end()) return false;
  (*found)->woken_ = true;
  (*found)->owed_.push_back(topic);
  (*found)->changed_.notify_one();
  waiters_.splice(waiters_.end(), waiters_, found);
  return true;
}

void Wakeups::wake_all(const std::string& topic) {
  const std::lock_guard lock(mutex_);
  for (Waiter* waiter : waiters_) {
    if (!topic.empty() && !waiter->wants_(topic)) continue;
    waiter->woken_ = true;
    waiter->changed_.notify_one();
  }
}

}  // namespace fusewright
