#pragma once

#include <functional>
#include <list>

namespace fusewright {

// Makes SIGINT, SIGTERM and SIGHUP run every live ExitCleanup and then end the process.
// Call it first in main(), before any thread starts.
void handle_interrupts();

// Runs `action` if a signal ends the process while this object lives.
class ExitCleanup {
 public:
  explicit ExitCleanup(std::function<void()> action);
  ~ExitCleanup();
  ExitCleanup(const ExitCleanup&) = delete;
  ExitCleanup& operator=(const ExitCleanup&) = delete;

 private:
  std::list<std::function<void()>>::iterator entry_;
};

// While it lives, `handler` sees each signal first, on another thread. Returning true keeps the process
// alive, as a server that drains or a shell that stops one step needs.
class InterruptOverride {
 public:
  explicit InterruptOverride(std::function<bool(int signal)> handler);
  ~InterruptOverride();
  InterruptOverride(const InterruptOverride&) = delete;
  InterruptOverride& operator=(const InterruptOverride&) = delete;

 private:
  std::function<bool(int)> previous_;
};

}  // namespace fusewright
