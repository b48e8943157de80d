#pragma once

// The part of the CUDA driver that Fusewright calls. It is opened at run time, so that the program builds
// without a toolkit and starts without a GPU.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace fusewright::cuda {

using Result = int;
using Stream = struct OpaqueStream*;
using Function = struct OpaqueFunction*;
using Context = struct OpaqueContext*;
using ModuleHandle = struct OpaqueModule*;

enum class DeviceAttribute : int {
  kMultiprocessors = 16,
  kMemoryKilohertz = 36,
  kMemoryBusBits = 37,
  kL2Bytes = 38,
  kMaxThreadsPerMultiprocessor = 39,
  kCapabilityMajor = 75,
  kCapabilityMinor = 76,
  kMaxSharedBytesPerBlock = 97,
};

struct Api {
  Result (*get_error_string)(Result, const char**);
  Result (*driver_get_version)(int*);
  Result (*device_get_count)(int*);
  Result (*device_get)(int*, int ordinal);
  Result (*device_get_name)(char*, int length, int device);
  Result (*device_get_attribute)(int*, DeviceAttribute, int device);
  Result (*device_total_memory)(size_t*, int device);
  Result (*primary_context_retain)(Context*, int device);
  Result (*context_set_current)(Context);
  Result (*context_synchronize)();
  Result (*context_reset_persisting_l2)();
  Result (*stream_synchronize)(Stream);
  Result (*module_load_data)(ModuleHandle*, const void* image);
  Result (*module_unload)(ModuleHandle);
  Result (*module_get_function)(Function*, ModuleHandle, const char* name);
  Result (*function_set_attribute)(Function, int attribute, int value);
  Result (*launch_kernel)(Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                          unsigned shared_bytes, Stream, void** arguments, void** extra);
  Result (*memory_allocate)(void**, size_t);
  Result (*memory_free)(void*);
  Result (*host_allocate)(void**, size_t, unsigned flags);
  Result (*host_free)(void*);
  Result (*memory_copy)(void* to, const void* from, size_t);
  Result (*memory_copy_async)(void* to, const void* from, size_t, Stream);
  Result (*memory_set)(void*, unsigned char, size_t, Stream);
};

// Throws an environment error if there is no working driver.
const Api& api();
void check(Result result, std::string_view doing);

// Makes the device's primary context, which PyTorch also uses, current on this thread.
void use_device(int ordinal);
void synchronize();
// Either side may be host or device memory.
void copy(void* to, const void* from, size_t bytes);

class Memory {
 public:
  explicit Memory(size_t bytes);
  ~Memory();
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  void* data() const { return data_; }

 private:
  void* data_ = nullptr;
};

struct LaunchShape {
  std::array<unsigned, 3> grid = {1, 1, 1};
  unsigned threads = 1;
  unsigned shared_bytes = 0;
};

class Module {
 public:
  explicit Module(const std::string& image);  // A cubin, or PTX text.
  ~Module();
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  // Also raises the function's limit of dynamic shared memory, where the default is too low.
  Function function(const std::string& name, unsigned shared_bytes = 0) const;

 private:
  ModuleHandle handle_ = nullptr;
};

void launch(Function function, const LaunchShape& shape, void** arguments, Stream stream = nullptr);

}  // namespace fusewright::cuda
