#include "support/interrupt.h"

#include <pthread.h>

#include <csignal>
#include <mutex>
#include <thread>
#include <utility>

#include "base/files.h"

namespace fusewright {
namespace {

struct InterruptState {
  std::mutex mutex;
  std::list<std::function<void()>> cleanups;  // Newest first, so a child dies before its folder goes.
  std::function<bool(int)> handler;
};

// Never destroyed: a signal may arrive while the process exits.
InterruptState& interrupt_state() {
  static auto* state = new InterruptState;
  return *state;
}

void await_signals(sigset_t signals) {
  InterruptState& state = interrupt_state();
  for (int signal = 0; ::sigwait(&signals, &signal) == 0;) {
    std::unique_lock lock(state.mutex);
    if (const std::function<bool(int)> handler = state.handler) {
      lock.unlock();
      if (handler(signal)) continue;
      lock.lock();
    }
    // The lock is kept, so other threads stop at their next child or folder instead of reporting its loss.
    stop_file_writes();
    for (const auto& cleanup : state.cleanups) cleanup();
    std::_Exit(128 + signal);
  }
}

}  // namespace

void handle_interrupts() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM}) sigaddset(&signals, signal);
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) {  // nohup's choice stands.
    std::signal(SIGHUP, SIG_DFL);
    sigaddset(&signals, SIGHUP);
  }
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread(await_signals, signals).detach();
}

ExitCleanup::ExitCleanup(std::function<void()> action) {
  InterruptState& state = interrupt_state();
  const std::lock_guard lock(state.mutex);
  entry_ = state.cleanups.insert(state.cleanups.begin(), std::move(action));
}

ExitCleanup::~ExitCleanup() {
  InterruptState& state = interrupt_state();
  const std::lock_guard lock(state.mutex);
  state.cleanups.erase(entry_);
}

InterruptOverride::InterruptOverride(std::function<bool(int)> handler) {
  InterruptState& state = interrupt_state();
  const std::lock_guard lock(state.mutex);
  previous_ = std::exchange(state.handler, std::move(handler));
}

InterruptOverride::~InterruptOverride() {
  InterruptState& state = interrupt_state();
  const std::lock_guard lock(state.mutex);
  state.handler = std::move(previous_);
}

}  // namespace fusewright
