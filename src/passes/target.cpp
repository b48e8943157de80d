#include "passes/target.h"

#include <algorithm>

#include "ir/graph.h"

namespace fusewright {

Target Target::of(const GpuFacts& gpu) {
  const double bytes_per_us = std::max(gpu.memory_bytes_per_second / 1e6, 1e5);
  return {.is_gpu = true,
          .name = gpu.name,
          .capability = gpu.capability,
          .processors = gpu.multiprocessors,
          .max_shared_bytes = gpu.max_shared_bytes_per_block,
          .bytes_per_us = bytes_per_us,
          .operations_per_us = 1.5e5 * gpu.multiprocessors,
          .launch_us = 2,
          .cheap_bytes = 4e-6 * gpu.memory_bytes_per_second,
          .largest_cluster = gpu.capability == 90 ? 16 : 1};
}

Target Target::of(const CpuFacts& cpu) {
  return {.name = cpu.name + " " + cpu.vector_set,
          .processors = cpu.cores,
          .vector_bytes = cpu.vector_bytes,
          .bytes_per_us = 1e4 * std::min(cpu.cores, 12),
          .operations_per_us = 1e3 * cpu.vector_bytes * cpu.cores,
          .launch_us = 3};
}

Target Target::through_triton() const {
  Target target = *this;
  target.name += " (Triton)";
  target.largest_cluster = 1;
  target.is_triton = true;
  return target;
}

Target Target::sparing_memory() const {
  Target target = *this;
  target.name += " (least memory)";
  target.spares_memory = true;
  return target;
}

// Two blocks of a cluster share a multiprocessor's registers, and each needs some for other things.
int64_t Target::longest_whole_row() const {
  return largest_cluster == 1 ? kLongestRowOfOneBlock : kLongestRowOfOneBlock * largest_cluster * 13 / 16;
}

}  // namespace fusewright
