#include "runtime/executor.h"

#include "base/error.h"

namespace fusewright {

Executor::Executor(Device& device, Plan plan, const std::vector<std::string>& binaries,
                   std::vector<Device::Memory> memory, std::vector<int64_t> symbols)
    : plan_(std::move(plan)), memory_(std::move(memory)), symbols_(std::move(symbols)) {
  memory_.resize(plan_.buffers.size());
  for (size_t each = 0; each < memory_.size(); ++each) {
    const Buffer& buffer = plan_.buffers[each];
    if (!memory_[each]) memory_[each] = device.allocate(buffer.count(symbols_) * size_of(buffer.dtype));
    if (!buffer.data.empty()) device.copy(memory_[each].get(), buffer.data.data(), buffer.data.size());
  }
  launchers_.resize(plan_.kernels.size());
  for (const std::vector<Step>* steps : {&plan_.prepare, &plan_.run}) {
    for (const Step& step : *steps) {
      if (step.kernel < 0) throw input_error("the plan calls {}, which needs PyTorch", step.call.target);
      Device::Launcher& launcher = launchers_.at(step.kernel);
      if (!launcher)
        launcher = device.load(binaries.at(step.kernel), plan_.kernels[step.kernel].name, step.shared_bytes);
    }
  }
}

void Executor::prepare() {
  for (const Step& step : plan_.prepare) run_step(step);
}

void Executor::run() {
  for (const Step& step : plan_.run) run_step(step);
}

void Executor::run_step(const Step& step) {
  arguments_.clear();
  for (const int buffer : step.buffers) arguments_.push_back(data(buffer));
  for (const int64_t size : symbols_) arguments_.push_back(reinterpret_cast<void*>(size));
  const int64_t blocks = step.blocks.evaluate(symbols_);
  if (blocks > 0) launchers_[step.kernel](step, blocks, arguments_);
}

}  // namespace fusewright
