#include "driver/cuda.h"

#include <algorithm>

#include "base/error.h"
#include "base/shared_library.h"

namespace fusewright::cuda {
namespace {

constexpr int kAllowLargeClusters = 14;    // CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED
constexpr int kMaxDynamicSharedBytes = 8;  // CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES

const char* describe(const Api& driver, Result result) {
  const char* text = nullptr;
  driver.get_error_string(result, &text);
  return text != nullptr ? text : "unknown error";
}

Api open_driver() {
  const auto library = SharedLibrary::open_any({"libcuda.so.1"});
  if (!library) throw environment_error("no NVIDIA driver was found (libcuda.so.1)");
  Api driver{};
  library->bind(driver.get_error_string, "cuGetErrorString");
  library->bind(driver.driver_get_version, "cuDriverGetVersion");
  library->bind(driver.device_get_count, "cuDeviceGetCount");
  library->bind(driver.device_get, "cuDeviceGet");
  library->bind(driver.device_get_name, "cuDeviceGetName");
  library->bind(driver.device_get_attribute, "cuDeviceGetAttribute");
  library->bind(driver.device_total_memory, "cuDeviceTotalMem_v2");
  library->bind(driver.primary_context_retain, "cuDevicePrimaryCtxRetain");
  library->bind(driver.context_set_current, "cuCtxSetCurrent");
  library->bind(driver.context_synchronize, "cuCtxSynchronize");
  library->bind(driver.context_reset_persisting_l2, "cuCtxResetPersistingL2Cache");
  library->bind(driver.stream_synchronize, "cuStreamSynchronize");
  library->bind(driver.module_load_data, "cuModuleLoadData");
  library->bind(driver.module_unload, "cuModuleUnload");
  library->bind(driver.module_get_function, "cuModuleGetFunction");
  library->bind(driver.function_set_attribute, "cuFuncSetAttribute");
  library->bind(driver.launch_kernel, "cuLaunchKernel");
  library->bind(driver.memory_allocate, "cuMemAlloc_v2");
  library->bind(driver.memory_free, "cuMemFree_v2");
  library->bind(driver.host_allocate, "cuMemHostAlloc");
  library->bind(driver.host_free, "cuMemFreeHost");
  library->bind(driver.memory_copy, "cuMemcpy");
  library->bind(driver.memory_copy_async, "cuMemcpyAsync");
  library->bind(driver.memory_set, "cuMemsetD8Async");
  Result (*initialise)(unsigned) = nullptr;
  library->bind(initialise, "cuInit");
  if (const Result result = initialise(0); result != 0) {
    throw environment_error("the NVIDIA driver did not start: {}", describe(driver, result));
  }
  return driver;
}

}  // namespace

const Api& api() {
  static const Api driver = open_driver();
  return driver;
}

void check(Result result, std::string_view doing) {
  if (result != 0) throw environment_error("CUDA failed while {}: {}", doing, describe(api(), result));
}

void use_device(int ordinal) {
  int device = 0;
  Context context = nullptr;
  check(api().device_get(&device, ordinal), "finding the GPU");
  check(api().primary_context_retain(&context, device), "opening the GPU");
  check(api().context_set_current(context), "opening the GPU");
}

void synchronize() { check(api().context_synchronize(), "running kernels"); }

void copy(void* to, const void* from, size_t bytes) {
  if (bytes > 0) check(api().memory_copy(to, from, bytes), "copying memory");
}

Memory::Memory(size_t bytes) {
  check(api().memory_allocate(&data_, std::max<size_t>(bytes, 1)), "allocating memory");
}

Memory::~Memory() { api().memory_free(data_); }

Module::Module(const std::string& image) {
  check(api().module_load_data(&handle_, image.c_str()), "loading kernels");
}

Module::~Module() { api().module_unload(handle_); }

Function Module::function(const std::string& name, unsigned shared_bytes) const {
  Function function = nullptr;
  check(api().module_get_function(&function, handle_, name.c_str()), "finding a kernel");
  if (shared_bytes > 0) {
    check(api().function_set_attribute(function, kMaxDynamicSharedBytes, static_cast<int>(shared_bytes)),
          "reserving shared memory");
  }
  api().function_set_attribute(function, kAllowLargeClusters, 1);  // A card without clusters refuses.
  return function;
}

void launch(Function function, const LaunchShape& shape, void** arguments, Stream stream) {
  check(api().launch_kernel(function, shape.grid[0], shape.grid[1], shape.grid[2], shape.threads, 1, 1,
                            shape.shared_bytes, stream, arguments, nullptr),
        "launching a kernel");
}

}  // namespace fusewright::cuda
