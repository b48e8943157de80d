#include "judge/device_queue.h"

#include <algorithm>
#include <utility>

namespace fusewright {
namespace {

constexpr int64_t kFewestSeats = 8, kMemoryPerSeat = int64_t{15} << 29;
// Three processes hold a model's tensors, one of them in float64 too.
constexpr int64_t kCopiesOfModel = 14, kLeastWorkingBytes = int64_t{2} << 30;

}  // namespace

DeviceQueue::DeviceQueue(const std::optional<GpuFacts>& gpu)
    : is_gpu_(gpu),
      working_bytes_(gpu ? gpu->memory_bytes / 4 * 3 : 1),
      free_seats_(static_cast<int>(std::max(kFewestSeats, gpu ? gpu->memory_bytes / kMemoryPerSeat : 0))),
      free_bytes_(working_bytes_) {}

DeviceQueue::Turn::Turn(DeviceQueue& queue, std::optional<int64_t> model_bytes)
    : queue_(queue), needed_bytes_(queue.working_bytes_) {
  if (model_bytes)
    needed_bytes_ = std::min(needed_bytes_, kLeastWorkingBytes + kCopiesOfModel * *model_bytes);
  prepare();
}

DeviceQueue::Turn::~Turn() {
  change(Use::kNone, 0);
  const std::lock_guard lock(queue_.mutex_);
  queue_.free_seats_ += seats_;
  queue_.changed_.notify_all();
}

void DeviceQueue::Turn::prepare() { change(queue_.is_gpu_ ? Use::kNone : Use::kShared, 0); }

void DeviceQueue::Turn::share_device() { change(queue_.is_gpu_ ? Use::kShared : Use::kAlone, needed_bytes_); }

void DeviceQueue::Turn::take_device() { change(Use::kAlone, needed_bytes_); }

// A seat, memory and the device are taken in that order. Timings go first, so that those who wait to share
// the device start together.
void DeviceQueue::Turn::change(Use use, int64_t bytes) {
  if (use == use_ && bytes == held_bytes_) return;
  DeviceQueue& queue = queue_;
  std::unique_lock lock(queue.mutex_);
  const auto wait_until = [&](const auto& holds) {
    queue.changed_.notify_all();
    queue.changed_.wait(lock, holds);
  };
  const auto wait_in = [&](Line& line, const auto& has_room) {
    const int64_t ticket = line.tickets++;
    wait_until([&] { return line.served == ticket && has_room(); });
    ++line.served;
  };
  if (use_ == Use::kShared) --queue.sharing_;
  if (use_ == Use::kAlone) queue.is_taken_ = false;
  if (bytes > 0 && seats_ == 0) {
    seats_ = 2 * bytes > queue.working_bytes_ ? 2 : 1;
    wait_in(queue.for_seats_, [&] { return queue.free_seats_ >= seats_; });
    queue.free_seats_ -= seats_;
  }
  if (bytes > held_bytes_) wait_in(queue.for_memory_, [&] { return queue.free_bytes_ >= bytes; });
  queue.free_bytes_ += std::exchange(held_bytes_, bytes) - bytes;
  if (use == Use::kShared) {
    wait_until([&] { return !queue.is_taken_ && queue.waiting_to_be_alone_ == 0; });
    ++queue.sharing_;
  } else if (use == Use::kAlone) {
    ++queue.waiting_to_be_alone_;
    wait_until([&] { return !queue.is_taken_ && queue.sharing_ == 0; });
    --queue.waiting_to_be_alone_;
    queue.is_taken_ = true;
  }
  use_ = use;
  queue.changed_.notify_all();
}

}  // namespace fusewright
