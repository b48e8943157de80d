#pragma once

#include <mutex>
#include <optional>
#include <semaphore>
#include <shared_mutex>

#include "driver/hardware.h"

namespace fusewright {

// Lets evaluations that run side by side use the device one at a time, and compile whenever that disturbs
// no timing: at any moment beside a GPU, but on a CPU only while nothing is being timed.
class DeviceQueue {
 public:
  explicit DeviceQueue(const std::optional<GpuFacts>& gpu);

  // One evaluation's place in the queue. It starts out preparing.
  class Turn {
   public:
    explicit Turn(DeviceQueue& queue);
    ~Turn();
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

    void take_device();
    void prepare();

   private:
    DeviceQueue& queue_;
    std::shared_lock<std::shared_mutex> preparing_;
    std::unique_lock<std::shared_mutex> using_;
    bool seated_ = false;
  };

 private:
  bool is_gpu_;
  std::shared_mutex device_;
  // An evaluation that has used the GPU keeps contexts and weights there, so only a few may be that far.
  std::counting_semaphore<> seats_;
};

}  // namespace fusewright
