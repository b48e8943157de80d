#pragma once

#include <functional>
#include <memory>
#include <string>

#include "plan/plan.h"

namespace fusewright {

// Where a plan's buffers live and its kernels run.
class Device {
 public:
  using Memory = std::shared_ptr<void>;
  // `arguments` holds the step's pointers and then the plan's symbols.
  using Launcher = std::function<void(const Step& step, int64_t blocks, std::span<void*> arguments)>;

  virtual ~Device() = default;

  virtual Memory allocate(size_t bytes) = 0;
  // Either side may be host memory.
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  // `binary` is a cubin, or the path of a shared library.
  virtual Launcher load(const std::string& binary, const std::string& kernel, int shared_bytes) = 0;
  virtual void synchronize() = 0;

  // Later launches, from this thread, go to a CUDA stream. The next two keep their order with those.
  virtual void use_stream(void* /*stream*/) {}
  virtual void copy_in_order(void* to, const void* from, size_t bytes) { copy(to, from, bytes); }
  virtual void wait() {}

  // Whether later launches may start before the kernel ahead of them has ended. See plan/overlap.h.
  virtual void overlap_launches(bool /*may_overlap*/) {}
  // Gives a function that makes the same launches at less cost, or none. It runs nothing itself.
  virtual std::function<void()> record(const std::function<void()>& /*launches*/) { return {}; }
};

std::unique_ptr<Device> cpu_device();
std::unique_ptr<Device> gpu_device(int ordinal);

}  // namespace fusewright
