#pragma once

#include <map>

#include "runtime/executor.h"

namespace fusewright {

// Steps that run one after another, again and again. Once they have run twice in a row at some sizes, the
// device records them for those sizes.
class Replay {
 public:
  Replay(Device& device, Executor& executor, std::span<const Step> steps);

  void run();
  size_t size() const { return steps_.size(); }

 private:
  struct Recording {
    std::function<void()> play;  // Empty if the device makes none.
    int64_t last_run = 0;
  };

  void launch_singly();

  Device& device_;
  Executor& executor_;
  std::span<const Step> steps_;
  std::vector<bool> starts_early_;
  std::map<std::vector<int64_t>, Recording> recordings_;
  std::vector<int64_t> last_sizes_;
  int64_t runs_ = 0;
};

}  // namespace fusewright
