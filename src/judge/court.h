#pragma once

#include <future>
#include <map>
#include <memory>

#include "base/json.h"
#include "judge/evaluation.h"
#include "judge/weight_matching.h"
#include "measure/host/python_host.h"

namespace fusewright {

struct ProblemFiles {
  Path reference;
  std::map<std::string, Path> modules;  // By import name, "reference" among them.
};

// A contender, and the examiner's descriptor for the socket to it.
struct Side {
  std::unique_ptr<Contender> process;
  int peer = 0;
  WeightPairs state_names;  // Of the tensors that `forward` changes.
  double fastest_host_us = 0;
};

struct CallOptions {
  std::string form = "plain";  // The baseline also has "compile" and "cudnn_benchmark".
  bool gated = true;
  bool poison_heap = false;
  // Only its time is wanted. Listing its launches and putting its running statistics back would take longer
  // than the call does, in a recurrent layer or a deep network.
  bool is_brief = false;
};

// The processes of one evaluation: the examiner, which holds the reference and the seeds; the candidate; and,
// for a benchmark, a clean twin of the candidate's process that runs the reference.
class Court {
 public:
  Court(const Evaluation& evaluation, const ProblemFiles& files);

  const Evaluation& evaluation() const { return evaluation_; }
  const JudgingOptions& options() const { return evaluation_.options; }

  Json examiner(const std::string& function, const Json& arguments = {});
  // A baseline's failure is not the kernel's, so it becomes an Error.
  Json ask(Side& side, const std::string& function, const Json& arguments = {});
  // The same, on a thread of its own. A side without a process does nothing.
  std::future<Json> start(Side& side, const std::string& function, const Json& arguments);

  void send_weights(Side& side, const WeightPairs& names, bool from_the_start = false);
  // Hands the examiner's current inputs over for "call" or "observe".
  Json order_for(const Side& side, bool is_brief = false);
  Json call(Side& side, const CallOptions& options);
  // With large data, each process gives memory back before the next takes its turn.
  void release_if_large(Side& side);
  void release_examiner_if_large();

  Side candidate;
  Side baseline;
  bool large = false;
  int64_t case_bytes = 0;

 private:
  const Evaluation& evaluation_;
  std::unique_ptr<PythonHost> examiner_;
  int64_t call_count_ = 0;
};

}  // namespace fusewright
