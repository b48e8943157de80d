#pragma once

#include <map>
#include <string>
#include <vector>

#include "profile/profile.h"

namespace fusewright {

struct DeviceSpan {
  int device = 0;
  double start_us = 0;
  double length_us = 0;
};

// Sums a trace's activities, in any order, into kernels, copies and gaps.
class TimelineBuilder {
 public:
  void add_kernel(const LaunchFacts& launch, const DeviceSpan& interval);
  void add_copy(const std::string& kind, bool pageable, double bytes, const DeviceSpan& interval);
  void describe_device(int id, const ProfiledDevice& device) { devices_[id] = device; }

  bool empty() const { return activities_.empty(); }

  // Sets the profile's kernels, longest in total first, and its timeline.
  void finish(Profile& profile, Vendor vendor);

 private:
  struct Activity {
    DeviceSpan interval;
    const std::string* name;
  };
  struct KernelTotal {
    int device = 0;
    int64_t launches = 0;
    double total_us = 0;
  };

  Timeline measure_gaps();

  std::vector<Activity> activities_;
  std::map<LaunchFacts, KernelTotal> kernels_;
  std::map<std::pair<std::string, bool>, CopyTotal> copies_;
  std::map<int, ProfiledDevice> devices_;
};

// One spelling for the kinds of copy: "Memcpy HtoD (Pageable -> Device)", "[CUDA memcpy Host-to-Device]" and
// "MEMORY_COPY_HOST_TO_DEVICE" are all "host to device".
std::string copy_kind(std::string_view name);

}  // namespace fusewright
