#pragma once

#include <memory>
#include <optional>
#include <string>

#include "measure/comparison.h"
#include "measure/timer.h"

namespace fusewright {

// Where PyTorch's wheel keeps NVIDIA's libraries. The Python host finds them.
struct CudaLibraries {
  std::string nvrtc;
  std::string cupti;
};

// The timer and the comparison of one device.
struct Instruments {
  std::unique_ptr<Timer> timer;
  std::unique_ptr<Comparer> comparer;
};

// For the GPU with that ordinal, which becomes current, or for the CPU.
Instruments open_instruments(std::optional<int> gpu, const CudaLibraries& libraries);

// Compiles their kernels into the cache, without starting work on the GPU.
void compile_instruments(int gpu, const CudaLibraries& libraries);

// Throws an error that lists the GPUs if there is none with that ordinal.
GpuFacts gpu_with_ordinal(int64_t ordinal);

}  // namespace fusewright
