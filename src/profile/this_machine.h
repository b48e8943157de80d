#pragma once

#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "driver/hardware.h"
#include "measure/host/python_host.h"
#include "profile/peaks.h"
#include "support/progress.h"

namespace fusewright {

// The device of this machine that a command runs on.
struct LocalDevice {
  std::optional<GpuFacts> gpu;  // Nothing for the CPU.
  std::string name;

  Json ordinal() const;  // As the Python host takes it: null for the CPU.
};

LocalDevice local_cpu();

// The GPU with that ordinal; without one, the first GPU, or the CPU if there is none.
LocalDevice local_device(std::optional<int64_t> gpu_id);

// From the table of cards; failing that, what measure_peaks() last found on this device.
std::optional<Peaks> known_peaks(const LocalDevice& device);

// The best rates that a large copy and PyTorch's matrix products reach. They are remembered in the cache.
Peaks measure_peaks(const LocalDevice& device, PythonHost& host, Progress& progress);

}  // namespace fusewright
