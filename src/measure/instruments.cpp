#include "measure/instruments.h"

#include "base/error.h"
#include "base/text.h"
#include "measure/device_files.h"
#include "measure/gpu_timer.h"

namespace fusewright {

GpuFacts gpu_with_ordinal(int64_t ordinal) {
  std::string why_none;
  const std::vector<GpuFacts> gpus = gpu_facts(&why_none);
  if (gpus.empty()) throw environment_error("this needs an NVIDIA GPU, but {}", why_none);
  if (ordinal < 0 || ordinal >= std::ssize(gpus)) {
    throw input_error(
        "there is no GPU {}. This machine has {}.", ordinal,
        join(gpus, ", ", [](const GpuFacts& gpu) { return fmt::format("{} ({})", gpu.ordinal, gpu.name); }));
  }
  return gpus[ordinal];
}

void compile_instruments(int gpu, const CudaLibraries& libraries) {
  const Nvrtc nvrtc(libraries.nvrtc);
  const std::string architecture = cuda_architecture(gpu_with_ordinal(gpu).capability);
  for (const EmbeddedFile& file : instrument_device_files())
    nvrtc.compile(std::string(file.contents), architecture);
}

Instruments open_instruments(std::optional<int> gpu, const CudaLibraries& libraries) {
  if (!gpu) return {std::make_unique<CpuTimer>(), std::make_unique<CpuComparer>()};
  const GpuFacts facts = gpu_with_ordinal(*gpu);
  cuda::use_device(*gpu);
  const Nvrtc nvrtc(libraries.nvrtc);
  return {std::make_unique<GpuTimer>(facts, nvrtc, libraries.cupti),
          std::make_unique<GpuComparer>(facts, nvrtc)};
}

}  // namespace fusewright
