#include "judge/device_queue.h"

#include <utility>

namespace fusewright {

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
