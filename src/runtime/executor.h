#pragma once

#include <vector>

#include "plan/plan.h"
#include "runtime/device.h"

namespace fusewright {

// Runs a plan that has no PyTorch calls, at fixed sizes.
class Executor {
 public:
  // `binaries` has one entry per kernel. `memory` has an entry for each of the first buffers, which is null
  // where the executor should allocate it.
  Executor(Device& device, Plan plan, const std::vector<std::string>& binaries,
           std::vector<Device::Memory> memory, std::vector<int64_t> symbols = {});

  void prepare() { run_steps(plan_.prepare, 0); }
  void run() { run_steps(plan_.run, plan_.prepare.size()); }

  const Plan& plan() const { return plan_; }
  void* data(int buffer) const { return memory_[buffer].get(); }

 private:
  void run_steps(const std::vector<Step>& steps, size_t first_launcher);

  Plan plan_;
  std::vector<Device::Memory> memory_;
  std::vector<int64_t> symbols_;
  std::vector<Device::Launcher> launchers_;  // One per step.
};

}  // namespace fusewright
