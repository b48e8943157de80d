#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"

namespace fusewright {

using Tags = std::map<std::string, std::string>;

// Tags that every worker sets itself.
inline constexpr const char* kDeviceTag = "device";    // "gpu" or "cpu".
inline constexpr const char* kGpuIdTag = "gpu-id";     // Which of its machine's GPUs.
inline constexpr const char* kMachineTag = "machine";  // Lasts across restarts, so it finds a workspace.
inline constexpr const char* kModelTag = "model";      // The exact name of its GPU, or of its CPU.

inline bool is_own_tag(std::string_view key) {
  return key == kDeviceTag || key == kGpuIdTag || key == kMachineTag || key == kModelTag;
}

// One GPU, or the CPU of a machine that has none. It runs one job at a time.
struct WorkerInfo {
  std::string name;       // "lab-3:0"
  std::string gpu_name;   // "NVIDIA H100 80GB HBM3", or "CPU".
  std::string arch_spec;  // "sm_90", or "x86_64-avx2".
  Tags tags;

  static WorkerInfo from_json(const Json& json);
  Json to_json() const;
  std::string describe() const;
};

// What a job asks of its worker. An empty part asks nothing.
struct Needs {
  std::string gpu_name;  // Whole words of the name, in any case: "a10" is an A10 and not an A100.
  std::string arch_spec;
  Tags tags;

  static Needs from_json(const Json& json);
  Json to_json() const;
  std::string describe() const;

  bool empty() const { return gpu_name.empty() && arch_spec.empty() && tags.empty(); }
  bool met_by(const WorkerInfo& worker) const;
  bool met_by_any(const std::vector<WorkerInfo>& workers) const;
};

std::vector<WorkerInfo> workers_from_json(const Json& array);

// "no worker matches ...", and what is there instead.
std::string explain_no_match(const Needs& needs, const std::vector<WorkerInfo>& workers);

Tags parse_tags(const std::vector<std::string>& pairs);  // Each is KEY=VALUE.

std::string host_name();

// One for each GPU of this machine, or one for its CPU.
std::vector<WorkerInfo> detect_workers();

// The variables that leave a job only this worker's GPU.
std::map<std::string, std::string> device_environment(const WorkerInfo& worker);

}  // namespace fusewright
