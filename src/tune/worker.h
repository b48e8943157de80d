#pragma once

// Candidates run in a child process, since one that faults or hangs takes its process, or its GPU context,
// with it.

#include <memory>
#include <optional>
#include <string>

#include "measure/instruments.h"
#include "support/channel.h"
#include "tune/bench.h"
#include "tune/triton_compiler.h"

namespace fusewright {

// The name of the hidden command that calls serve_trials().
inline constexpr const char* kTrialWorkerCommand = "trial-worker";

struct TrialDevice {
  std::optional<int> gpu;
  CudaLibraries libraries;
  TritonCompiler triton;

  PlanCompiler compiler() const;
};

struct TrialResult {
  std::string fault;  // Empty if the candidate ran and was right.
  double time_us = 0;
};

class TrialWorker {
 public:
  explicit TrialWorker(TrialDevice device);
  ~TrialWorker();

  // Gives the reason if the reference itself cannot run, as when it does not fit in memory.
  std::string set_reference(const Reference& reference);
  void forget_reference();  // Frees its memory.
  TrialResult try_candidate(const Plan& candidate, int runs);

 private:
  void start();
  Json ask(const Json& request, Seconds limit);

  TrialDevice device_;
  std::unique_ptr<Json> reference_;
  Seconds candidate_limit_{};
  std::unique_ptr<Channel> channel_;
  std::unique_ptr<ChildProcess> process_;
};

// Answers a TrialWorker on descriptor 3 until it goes.
void serve_trials();

}  // namespace fusewright
