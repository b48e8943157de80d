#pragma once

#include <memory>
#include <string>

#include "base/json_fwd.h"
#include "judge/failure.h"
#include "judge/isolation/process_tree.h"
#include "judge/isolation/sandbox.h"
#include "measure/timer.h"
#include "support/channel.h"

namespace fusewright {

struct Limits {
  static constexpr int64_t kOutputBytes = 16 << 20;
  static constexpr int64_t kFileBytes = int64_t{4} << 30;
  static constexpr int kProcesses = 512;

  double seconds = 300;  // For each request: importing, constructing, or one call.
  int64_t memory_bytes = 0;
};

// A Python process that runs a candidate or a baseline (python/fusewright/_host/judging/contender.py).
// It runs only while it is answering a request, and is stopped in between, so that it can neither finish
// its work late nor slow a rival down.
class Contender {
 public:
  // `tensor_socket` leads to the examiner.
  Contender(const SandboxNeeds& needs, Limits limits, Descriptor tensor_socket);
  ~Contender();

  // Throws a Failure if the code raised, or if the process died or passed a limit.
  Json ask(const std::string& function, const Json& arguments);

  bool alive() const { return process_ != nullptr; }
  const Sandbox& sandbox() const { return sandbox_; }
  double last_wall_us() const { return last_wall_us_; }
  bool last_interpreted_bfloat16() const { return interpreted_bfloat16_; }

 private:
  Json await_reply(double seconds);
  void enforce_limits();
  void signal_all(int signal) const;
  Failure ended(std::string_view verdict, const std::string& what);
  Failure died(ExitStatus exit);
  std::string last_output() const;

  Sandbox sandbox_;
  Limits limits_;
  Descriptor log_;
  std::unique_ptr<Channel> channel_;
  std::unique_ptr<ChildProcess> process_;
  ProcessTree tree_;
  Stopwatch since_census_;
  bool started_ = false;
  bool interpreted_bfloat16_ = false;
  double last_wall_us_ = 0;
};

}  // namespace fusewright
