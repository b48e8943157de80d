#pragma once

#include <vector>

#include "plan/plan.h"
#include "runtime/device.h"

namespace fusewright {

// Runs a plan that has no PyTorch calls.
class Executor {
 public:
  // `binaries` has one entry per kernel. `memory` has an entry for each of the first buffers, which is null
  // where the executor should allocate it.
  Executor(Device& device, Plan plan, const std::vector<std::string>& binaries,
           std::vector<Device::Memory> memory, std::vector<int64_t> symbols = {});

  void prepare();
  void run();
  void run_step(const Step& step);  // One of the plan's.

  // They may change between steps, as long as the memory is large enough.
  std::vector<int64_t>& symbols() { return symbols_; }
  const std::vector<int64_t>& symbols() const { return symbols_; }
  void release(int buffer) { memory_[buffer] = nullptr; }

  const Plan& plan() const { return plan_; }
  void* data(int buffer) const { return memory_[buffer].get(); }

 private:
  Plan plan_;
  std::vector<Device::Memory> memory_;
  std::vector<int64_t> symbols_;
  std::vector<Device::Launcher> launchers_;  // One per kernel.
  std::vector<void*> arguments_;
};

}  // namespace fusewright
