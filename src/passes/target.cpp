#include "passes/target.h"

#include <algorithm>

namespace fusewright {

Target Target::of(const GpuFacts& gpu) {
  return {.is_gpu = true,
          .name = gpu.name,
          .capability = gpu.capability,
          .processors = gpu.multiprocessors,
          .max_shared_bytes = gpu.max_shared_bytes_per_block,
          .bytes_per_us = std::max(gpu.memory_bytes_per_second / 1e6, 1e5),
          .operations_per_us = 1.5e5 * gpu.multiprocessors,
          .launch_us = 2};
}

Target Target::of(const CpuFacts& cpu) {
  return {.name = cpu.name + " " + cpu.vector_set,
          .processors = cpu.cores,
          .vector_bytes = cpu.vector_bytes,
          .bytes_per_us = 1e4 * std::min(cpu.cores, 12),
          .operations_per_us = 1e3 * cpu.vector_bytes * cpu.cores,
          .launch_us = 3};
}

}  // namespace fusewright
