#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "support/interrupt.h"

namespace fusewright {

using Seconds = std::chrono::duration<double>;

struct ProcessOptions {
  std::vector<std::string> command;  // Never passed through a shell.
  std::map<std::string, std::string> environment;
  bool inherit_environment = true;
  Path folder;  // The working folder; empty keeps the caller's.
  // The child's descriptor, and the parent's that it copies. Of 0, 1 and 2, those not named are /dev/null.
  std::map<int, int> descriptors;
};

struct ExitStatus {
  int code = 0;
  int signal = 0;

  bool succeeded() const { return code == 0 && signal == 0; }
  std::string describe() const;  // "exited with status 1", "was killed by SIGSEGV"
};

// A child in a process group of its own. The group is killed on destruction and on Ctrl-C, and the child
// also dies with the thread that started it.
class ChildProcess {
 public:
  explicit ChildProcess(const ProcessOptions& options);
  ~ChildProcess();

  int id() const { return id_; }
  ExitStatus wait();
  std::optional<ExitStatus> wait_for(Seconds limit);
  void send_signal(int signal) const;  // To the whole group.

 private:
  std::optional<ExitStatus> poll(int flags) const;

  int id_;
  ExitCleanup cleanup_;
};

struct ProcessResult {
  ExitStatus status;
  bool timed_out = false;
  std::string output;  // Standard output and error, interleaved.
};

// Runs a program to its end, or kills it at the limit.
ProcessResult run_process(ProcessOptions options, Seconds limit = Seconds(3600));

}  // namespace fusewright
