#include "driver/hardware.h"

#include <sched.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cmath>
#include <fstream>

#include "base/error.h"
#include "base/text.h"
#include "driver/cuda.h"

namespace fusewright {
namespace {

// The cgroup's CPU quota in cores, or 0 if it has none.
double quota_in_cores() {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : 0;
}

std::string cpu_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name")) return std::string(trim(line.substr(line.find(':') + 1)));
  }
  return "unknown CPU";
}

GpuFacts facts_of(int ordinal) {
  const cuda::Api& api = cuda::api();
  int device = 0;
  cuda::check(api.device_get(&device, ordinal), "finding the GPU");
  const auto attribute = [&](cuda::DeviceAttribute which) {
    int value = 0;
    cuda::check(api.device_get_attribute(&value, which, device), "reading the GPU's limits");
    return value;
  };
  char name[256] = {};
  size_t memory_bytes = 0;
  int driver_version = 0;
  cuda::check(api.device_get_name(name, sizeof name - 1, device), "reading the GPU's name");
  cuda::check(api.device_total_memory(&memory_bytes, device), "reading the GPU's memory size");
  cuda::check(api.driver_get_version(&driver_version), "reading the driver's version");
  using enum cuda::DeviceAttribute;
  const double transfers_per_second = 2e3 * attribute(kMemoryKilohertz);
  return {.ordinal = ordinal,
          .name = name,
          .capability = 10 * attribute(kCapabilityMajor) + attribute(kCapabilityMinor),
          .multiprocessors = attribute(kMultiprocessors),
          .max_threads_per_multiprocessor = attribute(kMaxThreadsPerMultiprocessor),
          .max_shared_bytes_per_block = attribute(kMaxSharedBytesPerBlock),
          .l2_bytes = attribute(kL2Bytes),
          .memory_bytes = static_cast<int64_t>(memory_bytes),
          .memory_bytes_per_second = transfers_per_second * attribute(kMemoryBusBits) / 8,
          .driver_version = driver_version};
}

}  // namespace

int usable_cores() {
  cpu_set_t allowed;
  const int cores = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  const double quota = quota_in_cores();
  return quota > 0 ? std::clamp(static_cast<int>(std::ceil(quota)), 1, cores) : cores;
}

CpuFacts cpu_facts() {
  utsname system{};
  ::uname(&system);
  CpuFacts facts{.name = cpu_name(), .architecture = system.machine, .cores = usable_cores()};
#if defined(__x86_64__)
  const bool avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  facts.vector_set = avx512 ? "avx512" : avx2 ? "avx2" : "sse2";
  facts.vector_bytes = avx512 ? 64 : avx2 ? 32 : 16;
#else
  facts.vector_set = "neon";
#endif
  return facts;
}

std::vector<GpuFacts> gpu_facts(std::string* why_none) {
  std::vector<GpuFacts> gpus;
  try {
    int count = 0;
    cuda::check(cuda::api().device_get_count(&count), "counting GPUs");
    for (int ordinal = 0; ordinal < count; ++ordinal) gpus.push_back(facts_of(ordinal));
    if (gpus.empty() && why_none != nullptr) *why_none = "the NVIDIA driver sees no GPU";
  } catch (const Error& error) {
    if (why_none != nullptr) *why_none = error.what();
  }
  return gpus;
}

}  // namespace fusewright
