#include "assist/tools/signal_stop.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

namespace fusewright {

SignalStop::SignalStop() {
  override_.emplace([this](int signal) {
    const std::lock_guard lock(mutex_);
    if (is_ending()) return false;
    if (signal != SIGINT || !survives_ctrl_c_) fatal_signal_ = signal;
    step_.request_stop();
    return true;
  });
}

SignalStop::~SignalStop() {
  override_.reset();
  if (const std::lock_guard wait_for_handler(mutex_); !is_ending()) return;
  ::kill(::getpid(), fatal_signal_);
  while (true) ::pause();
}

std::stop_token SignalStop::next_step() {
  const std::lock_guard lock(mutex_);
  if (!is_ending()) step_ = {};
  return step_.get_token();
}

size_t read_input(char* buffer, size_t size, const std::stop_token& stop) {
  constexpr int kPollMilliseconds = 50;
  while (!stop.stop_requested()) {
    pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
    if (::poll(&input, 1, kPollMilliseconds) <= 0) continue;
    const ssize_t count = ::read(STDIN_FILENO, buffer, size);
    if (count >= 0) return count;
    if (errno != EINTR && errno != EAGAIN) break;
  }
  return 0;
}

}  // namespace fusewright
