#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace fusewright {

// The cores that this process may use, after its affinity mask and its cgroup's quota.
int usable_cores();

struct CpuFacts {
  std::string name;
  std::string architecture;  // "x86_64" or "aarch64".
  std::string vector_set;    // "avx512", "avx2", "sse2" or "neon".
  int vector_bytes = 16;
  int cores = 1;
};

CpuFacts cpu_facts();

// Kernels need Ampere's instructions.
inline constexpr int kOldestCapability = 80;

struct GpuFacts {
  int ordinal = 0;
  std::string name;
  int capability = 0;  // 90 for compute capability 9.0.
  int multiprocessors = 0;
  int max_threads_per_multiprocessor = 0;
  int max_shared_bytes_per_block = 0;
  int64_t l2_bytes = 0;
  int64_t memory_bytes = 0;
  double memory_bytes_per_second = 0;  // The bus's peak, from its clock and width.
  int driver_version = 0;              // 13000 for CUDA 13.0.
};

// Empty without a driver or a card. `why_none` then says which.
std::vector<GpuFacts> gpu_facts(std::string* why_none = nullptr);

}  // namespace fusewright
