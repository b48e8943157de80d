#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "support/interrupt.h"

namespace fusewright {

// Turns a signal into a request to stop, so that tools clean up and remote jobs are cancelled. The process
// then ends by that signal when this is destroyed, or at once on a second one.
class SignalStop {
 public:
  SignalStop();
  ~SignalStop();

  // From now on Ctrl-C stops only the current step.
  void survive_ctrl_c() { survives_ctrl_c_ = true; }

  std::stop_token next_step();
  bool is_ending() const { return fatal_signal_ != 0; }

 private:
  std::mutex mutex_;
  std::stop_source step_;
  std::atomic<bool> survives_ctrl_c_ = false;
  std::atomic<int> fatal_signal_ = 0;
  std::optional<InterruptOverride> override_;
};

// Reads up to `size` bytes of standard input. 0 at its end, or once `stop` is triggered.
size_t read_input(char* buffer, size_t size, const std::stop_token& stop);

}  // namespace fusewright
