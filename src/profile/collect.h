#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "profile/profile.h"
#include "support/process.h"
#include "support/progress.h"

namespace fusewright {

struct CollectOptions {
  std::vector<std::string> command;
  std::string profiler = "auto";  // Or "ncu", "nsys", "rocprof", "timing".
  std::string kernel_pattern;     // These three choose the launches whose counters ncu reads.
  int64_t launch_skip = 0;
  int64_t launch_count = 100;
  Seconds limit{3600};
  std::optional<Path> output;  // Gains the profiler's own extension.
};

struct Collection {
  std::string profiler;            // The one that ran last.
  std::optional<Profile> profile;  // Nothing if no kernel was seen.
  std::optional<Path> saved;
  ExitStatus status;
  double seconds = 0;  // Under the profiler, which may slow the command greatly.
  std::string output;
  std::vector<std::string> notes;
};

// Runs a command under a profiler. "auto" takes the first installed one of ncu, rocprofv3 and nsys. If there
// is none, or it cannot do its work, the command runs with its kernels timed through CUPTI, and a note says
// why.
Collection collect_profile(const CollectOptions& options, Progress& progress);

// Runs a command with the kernel timer injected, and returns what it ran as a Chrome trace. Nothing if it ran
// no kernels, or they could not be timed.
std::optional<std::string> time_kernels_of(const CollectOptions& options, Collection& collection);

// Runs a command to its end and fills in the collection's status, seconds and output.
void run_collected(ProcessOptions process, Seconds limit, Collection& collection);

}  // namespace fusewright
