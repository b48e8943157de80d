#pragma once

#include "driver/hardware.h"

namespace fusewright {

// What plans are made for on a machine that has no GPU.
inline const GpuFacts kH100{.capability = 90,
                            .multiprocessors = 132,
                            .max_shared_bytes_per_block = 227 << 10,
                            .memory_bytes_per_second = 3.35232e12};

}  // namespace fusewright
