#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>

#include "driver/hardware.h"

namespace fusewright {

// Lets evaluations run side by side without disturbing a timing. Beside a GPU they compile at any moment, and
// those that fit its memory together check their answers together. On a CPU they only compile together, while
// none is checking or timing.
class DeviceQueue {
 public:
  explicit DeviceQueue(const std::optional<GpuFacts>& gpu);

  // One evaluation's place in the queue. It starts out preparing.
  class Turn {
   public:
    // `model_bytes` is the size of the weights and of the largest other tensor, if that is known.
    explicit Turn(DeviceQueue& queue, std::optional<int64_t> model_bytes = std::nullopt);
    ~Turn();
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

    void prepare();
    void share_device();
    void take_device();

   private:
    enum class Use { kNone, kShared, kAlone };

    void change(Use use, int64_t bytes);

    DeviceQueue& queue_;
    int64_t needed_bytes_;
    int64_t held_bytes_ = 0;
    int seats_ = 0;
    Use use_ = Use::kNone;
  };

 private:
  // Seats and memory are given out in order, or a large problem would wait for all small ones.
  struct Line {
    int64_t tickets = 0;
    int64_t served = 0;
  };

  bool is_gpu_;
  int64_t working_bytes_;
  std::mutex mutex_;
  std::condition_variable changed_;
  // An evaluation that has used the GPU keeps contexts and weights there, so only a few may be that far.
  int free_seats_;
  int64_t free_bytes_;
  Line for_seats_;
  Line for_memory_;
  int sharing_ = 0;
  int waiting_to_be_alone_ = 0;
  bool is_taken_ = false;
};

}  // namespace fusewright
