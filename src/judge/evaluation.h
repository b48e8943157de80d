#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/json_fwd.h"
#include "judge/device_queue.h"
#include "judge/isolation/contender.h"
#include "profile/this_machine.h"
#include "support/progress.h"

namespace fusewright {

// The choices that `evaluate` and `suite` share.
struct JudgingOptions {
  LocalDevice device;
  std::string mode = "train";
  std::string precision = "match";  // "tf32" and "ieee" override the reference's settings for TF32.
  bool defense = true;
  bool bubblewrap = true;
  bool times_cudnn_benchmark = false;  // A benchmark includes eager with cudnn.benchmark on.
  int64_t seed = 0;
  Limits limits;
  std::vector<Path> includes;  // Further paths that the candidate may read.
};

struct Evaluation {
  bool kernelbench = false;  // Else GPU MODE.
  Path implementation;
  std::optional<Path> reference;
  std::optional<Path> test_cases;
  bool benchmark = false;
  bool times_compiled = true;  // The benchmark includes torch.compile.
  bool profile = false;
  JudgingOptions options;
  std::optional<int64_t> model_bytes;  // See DeviceQueue::Turn.
};

// Weights come from a seed's low bits alone, and these are zero here: the model is the usual one, but its
// inputs cannot be foreseen.
int64_t secret_seed();
int64_t model_seed(int64_t seed);

// The report that docs/judging.md describes. Throws an Error only for what is not the kernel's fault.
Json evaluate(const Evaluation& evaluation, DeviceQueue& queue, Progress& progress);

// The "class" and "trivial_answers" of such a report, for a KernelBench problem that has no kernel to judge.
Json classify(const Path& problem, const JudgingOptions& options, DeviceQueue& queue);

}  // namespace fusewright
