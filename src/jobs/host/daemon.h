#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace fusewright {

// A run of this program that outlives its starter and its terminal. It keeps "lock" in its folder locked for
// as long as it lives, which tells more surely than a process number whether it does, and writes "log" there.
class Daemon {
 public:
  explicit Daemon(Path folder) : folder_(std::move(folder)) {}

  // `input` becomes its standard input, and touches no disk. Throws an input error if one is running.
  void start(const std::vector<std::string>& arguments, std::string_view input = "") const;
  bool is_running() const;
  void ask_to_stop() const;
  std::string log_tail() const;

  // The daemon calls this first, so that its children cannot keep the lock after it has died.
  static void keep_lock_from_children();

 private:
  Path folder_;
};

}  // namespace fusewright
