#include "judge/device_queue.h"

#include <algorithm>
#include <utility>

namespace fusewright {
namespace {

constexpr int64_t kFewestSeats = 4, kMemoryPerSeat = int64_t{15} << 30;

}  // namespace

DeviceQueue::DeviceQueue(const std::optional<GpuFacts>& gpu)
    : is_gpu_(gpu), seats_(std::max(kFewestSeats, gpu ? gpu->memory_bytes / kMemoryPerSeat : 0)) {}

DeviceQueue::Turn::Turn(DeviceQueue& queue)
    : queue_(queue), preparing_(queue.device_, std::defer_lock), using_(queue.device_, std::defer_lock) {
  prepare();
}

DeviceQueue::Turn::~Turn() {
  if (seated_) queue_.seats_.release();
}

void DeviceQueue::Turn::take_device() {
  if (preparing_) preparing_.unlock();
  if (!std::exchange(seated_, true)) queue_.seats_.acquire();
  if (!using_) using_.lock();
}

void DeviceQueue::Turn::prepare() {
  if (using_) using_.unlock();
  if (!queue_.is_gpu_ && !preparing_) preparing_.lock();
}

}  // namespace fusewright
