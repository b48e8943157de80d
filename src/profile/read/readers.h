#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.h"
#include "profile/profile.h"

namespace fusewright {

// Says which counters to keep: a full report has thousands for each launch.
using MetricFilter = std::function<bool(std::string_view name)>;

// Reads any format, told by its contents, plain or compressed. Keeps the counters that the analysis uses and
// those that `extra` accepts. A file that is damaged after its first kernel is read up to the damage.
Profile read_profile(const Path& path, const MetricFilter& extra = nullptr);

// One for each format. Errors leave it to the caller to name the file.
Profile read_ncu_report(std::string_view bytes, const MetricFilter& wanted);
Profile read_nsys_database(const Path& path);
Profile read_torch_trace(std::string_view text);

// These return nothing if the text is not of their kind.
std::optional<Profile> read_ncu_csv(std::string_view text, const MetricFilter& wanted);
std::optional<Profile> read_dispatch_csv(std::string_view text);  // rocprof's, and `nsys stats`.
std::optional<Profile> read_amd_isa(std::string_view text);

// A count from a file, made safe to multiply: what is negative, huge or not a number becomes 0.
inline int64_t checked_count(double value, double limit = 1e12) {
  return value >= 0 && value <= limit ? static_cast<int64_t>(value) : 0;
}

// A grid or block from a file; all zeros if it is not one that a GPU could run.
inline std::array<int64_t, 3> checked_shape(double x, double y, double z) {
  if (!(x >= 1 && y >= 1 && z >= 1 && x * y * z <= 1e15)) return {};
  return {static_cast<int64_t>(x), static_cast<int64_t>(y), static_cast<int64_t>(z)};
}

}  // namespace fusewright
