#include "runtime/device.h"

#include <cstdlib>
#include <cstring>

#include "base/shared_library.h"
#include "driver/cuda.h"
#include "driver/cuda_graph.h"
#include "driver/hardware.h"
#include "driver/thread_pool.h"

namespace fusewright {
namespace {

class CpuDevice : public Device {
 public:
  Memory allocate(size_t bytes) override {
    void* memory = std::aligned_alloc(64, (bytes / 64 + 1) * 64);
    if (memory == nullptr) throw std::bad_alloc();
    return {memory, std::free};
  }

  void copy(void* to, const void* from, size_t bytes) override { std::memcpy(to, from, bytes); }

  Launcher load(const std::string& binary, const std::string& kernel, int /*shared_bytes*/) override {
    void (*function)(void* const*, int64_t, int64_t) = nullptr;
    SharedLibrary::open(binary).bind(function, kernel.c_str());
    return [this, function](const Step& step, int64_t blocks, std::span<void*> arguments) {
      if (step.threads == 1) return function(arguments.data(), 0, blocks);
      pool_.run(blocks, [&](int64_t begin, int64_t end) { function(arguments.data(), begin, end); });
    };
  }

  void synchronize() override {}

 private:
  ThreadPool pool_{usable_cores()};
};

class GpuDevice : public Device {
 public:
  explicit GpuDevice(int ordinal) : ordinal_(ordinal) { cuda::use_device(ordinal); }

  Memory allocate(size_t bytes) override {
    const auto memory = std::make_shared<cuda::Memory>(bytes);
    return {memory, memory->data()};
  }

  void copy(void* to, const void* from, size_t bytes) override { cuda::copy(to, from, bytes); }

  Launcher load(const std::string& binary, const std::string& kernel, int shared_bytes) override {
    const auto module = std::make_shared<cuda::Module>(binary);
    return [this, module, function = module->function(kernel, shared_bytes)](const Step& step, int64_t blocks,
                                                                             std::span<void*> arguments) {
      std::vector<void*> addresses;
      for (void*& argument : arguments) addresses.push_back(static_cast<void*>(&argument));
      (overlaps_ ? cuda::launch_overlapping : cuda::launch)(
          function, {{unsigned(blocks), 1, 1}, unsigned(step.threads), unsigned(step.shared_bytes)},
          addresses.data(), stream_);
    };
  }

  void synchronize() override { cuda::synchronize(); }

  void use_stream(void* stream) override {
    cuda::use_device(ordinal_);
    stream_ = static_cast<cuda::Stream>(stream);
  }

  void copy_in_order(void* to, const void* from, size_t bytes) override {
    if (bytes > 0) cuda::check(cuda::api().memory_copy_async(to, from, bytes, stream_), "copying memory");
  }

  void wait() override { cuda::check(cuda::api().stream_synchronize(stream_), "running kernels"); }

  void overlap_launches(bool may_overlap) override { overlaps_ = may_overlap && can_overlap_; }

  std::function<void()> record(const std::function<void()>& launches) override {
    const std::shared_ptr<cuda::Graph> graph = cuda::Graph::record(stream_, launches);
    if (!graph) return {};
    return [this, graph] { graph->launch(stream_); };
  }

 private:
  int ordinal_;
  bool can_overlap_ = cuda::can_overlap_launches(ordinal_);
  bool overlaps_ = false;
  cuda::Stream stream_ = nullptr;
};

}  // namespace

std::unique_ptr<Device> cpu_device() { return std::make_unique<CpuDevice>(); }

std::unique_ptr<Device> gpu_device(int ordinal) { return std::make_unique<GpuDevice>(ordinal); }

}  // namespace fusewright
