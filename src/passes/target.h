#pragma once

#include <string>

#include "driver/hardware.h"

namespace fusewright {

// What the compiler needs to know of the hardware. The rates are rough: they rank choices, and the tuner
// measures the rest.
struct Target {
  bool is_gpu = false;
  std::string name;
  int capability = 0;
  int processors = 1;  // Multiprocessors or cores.
  int max_shared_bytes = 0;
  int vector_bytes = 16;
  double bytes_per_us = 0;
  double operations_per_us = 0;
  double launch_us = 0;
  double cheap_bytes = 0;   // Reading so few once more costs less than a kernel that would save it.
  int largest_cluster = 1;  // How many blocks can share a row.
  bool is_triton = false;
  bool spares_memory = false;  // No kernel may copy an operand, or keep sums in parts, to gain speed.

  static Target of(const GpuFacts& gpu);
  static Target of(const CpuFacts& cpu);

  // The same card, programmed through Triton.
  Target through_triton() const;
  Target sparing_memory() const;

  // The most neighbouring elements that stay on chip between passes over them.
  int64_t longest_whole_row() const;

  double microseconds(double bytes, double operations) const {
    return bytes / bytes_per_us + operations / operations_per_us;
  }
};

}  // namespace fusewright
