#pragma once

#include <string>
#include <vector>

#include "base/shared_library.h"
#include "measure/timer.h"

namespace fusewright {

// Records what runs on any stream of any GPU while it lives, through CUPTI. One at a time in a process.
class ActivityTrace {
 public:
  explicit ActivityTrace(const std::string& cupti_path);
  ~ActivityTrace();
  ActivityTrace(const ActivityTrace&) = delete;
  ActivityTrace& operator=(const ActivityTrace&) = delete;

  // What has finished since the last call, in order of starting.
  std::vector<Activity> take();

 private:
  void call_for_each_kind(const char* function) const;

  SharedLibrary cupti_;
};

}  // namespace fusewright
