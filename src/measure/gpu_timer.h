#pragma once

#include <memory>
#include <string>

#include "driver/cuda.h"
#include "driver/hardware.h"
#include "measure/activity_trace.h"
#include "measure/timer.h"
#include "toolchain/nvrtc.h"

namespace fusewright {

// Times a call as the span from its first activity on any stream to its last. Before each run L2 is emptied
// by reading, which leaves no dirty lines, and the default stream is held until the call has returned, so
// that gaps on the host do not count. The device must be current.
class GpuTimer : public Timer {
 public:
  GpuTimer(const GpuFacts& gpu, const Nvrtc& nvrtc, std::string cupti_path);

  Timing time(const std::function<void()>& call, const TimingEffort& effort) override;
  Timing time_once(const WatchedCall& watched) override;
  void forget_activity() override;
  double plain_read_us(int64_t bytes) override;

 private:
  void read(const char* kernel, const cuda::Memory& zeros, int64_t bytes, int blocks, int threads) const;
  void run_behind_gate(const std::function<void()>& call, double gate_limit_seconds);

  GpuFacts gpu_;
  std::string cupti_path_;
  cuda::Module kernels_;
  int64_t filler_bytes_;
  cuda::Memory filler_;
  std::shared_ptr<void> released_ticket_;  // In pinned host memory, which the gate polls.
  int ticket_ = 0;
  std::unique_ptr<ActivityTrace> standing_trace_;  // Kept from one watched call to the next.
};

}  // namespace fusewright
