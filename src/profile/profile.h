#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fusewright {

// What any profiler's file is read into. A figure that the file does not hold is 0 or absent.

enum class Vendor { kNvidia, kAmd, kCpu };

struct ProfiledDevice {
  Vendor vendor = Vendor::kNvidia;
  std::string name;
  int capability = 0;  // NVIDIA's: 90 for 9.0.
  int multiprocessors = 0;
};

// How a kernel was launched: what is known of it without hardware counters.
struct LaunchFacts {
  std::string name;
  std::array<int64_t, 3> grid{};  // In blocks.
  std::array<int64_t, 3> block{};
  int registers = 0;         // Per thread.
  int64_t shared_bytes = 0;  // Per block, static and dynamic.
  int64_t local_bytes = 0;   // Per thread: spills and arrays that did not fit in registers.

  int64_t blocks() const { return grid[0] * grid[1] * grid[2]; }
  int64_t threads_per_block() const { return block[0] * block[1] * block[2]; }
  auto operator<=>(const LaunchFacts&) const = default;
};

// Counters under the profiler's own names, in base units: bytes, nanoseconds, percent, per second.
class Metrics {
 public:
  void set(std::string_view name, double value) { values_.insert_or_assign(std::string(name), value); }
  void add(std::string_view name, double value) { values_[std::string(name)] += value; }

  std::optional<double> find(std::string_view name) const {
    const auto entry = values_.find(name);
    return entry == values_.end() ? std::nullopt : std::optional(entry->second);
  }
  double or_zero(std::string_view name) const { return find(name).value_or(0); }
  const std::map<std::string, double, std::less<>>& all() const { return values_; }

 private:
  std::map<std::string, double, std::less<>> values_;
};

// One launch in Nsight Compute's reports. Elsewhere, all launches with equal facts, and their mean counters.
struct ProfiledKernel {
  LaunchFacts launch;
  ProfiledDevice device;
  int64_t launches = 1;
  std::optional<double> total_us;
  Metrics metrics;

  std::optional<double> mean_us() const {
    return total_us ? std::optional(*total_us / launches) : std::nullopt;
  }
};

struct CopyTotal {
  std::string kind;  // "host to device", "memset".
  bool pageable = false;
  int64_t count = 0;
  double bytes = 0;
  double total_us = 0;
};

struct Gap {
  double start_us = 0;  // From the timeline's first activity.
  double length_us = 0;
  std::string after, before;
};

// Times are summed over devices.
struct Timeline {
  double span_us = 0;  // From the first activity to the last.
  double busy_us = 0;
  int64_t short_gaps = 0;  // Up to kShortGapUs each: the cost of launching.
  double short_gaps_us = 0;
  std::vector<Gap> longest_gaps;
  std::vector<CopyTotal> copies;

  static constexpr double kShortGapUs = 50;
};

struct Profile {
  std::string
      format;  // "ncu-rep", "ncu-csv", "nsys-sqlite", "nsys-csv", "torch-trace", "rocprof-csv", "amd-isa".
  std::vector<ProfiledKernel> kernels;
  std::optional<Timeline> timeline;
  std::optional<std::string> damage;  // Why only a part of the file was read.
  std::vector<std::string> notes;

  bool from_nsight_compute() const { return format.starts_with("ncu"); }
};

// "void at::native::reduce_kernel<512, 1>(Op)" becomes "reduce_kernel".
std::string short_kernel_name(std::string_view name);

// C++'s spelling of a mangled name. Any other name is returned as it is.
std::string demangled(std::string_view name);

}  // namespace fusewright
