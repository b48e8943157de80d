#pragma once

#include <optional>
#include <string>

#include "judge/court.h"
#include "judge/findings.h"
#include "judge/read/test_cases.h"

namespace fusewright {

// Decides whether the candidate is right on one case. Its methods throw a Failure once it is not.
class Trials {
 public:
  // What is learned is written into `result`, the case's entry in the report.
  Trials(Court& court, const TestCase& test_case, int64_t seed, bool has_checker, Json& result);

  // Constructs the models, studies the reference and compiles the baseline.
  void open(DeviceQueue::Turn& turn);
  void run();

  // Checks a call that was timed on the examiner's current inputs.
  void check_timed(const Json& reply);
  // One more trial among the timed calls, for a kernel that takes a short cut once it thinks the trials over.
  void surprise();
  // Looks at what the candidate runs. Comes last, since it can be noticed.
  void observe();

  // What the examiner's `open_case` found.
  const Json& facts() const { return facts_; }
  // Of the candidate's last call.
  const Json& last_reply() const { return reply_; }
  // With a GPU at hand, a kernel that turns Triton's interpreter on gets no allowances for it.
  bool interpreted() const {
    return !court_.options().device.gpu && !reply_.value("interpreted", Json()).empty();
  }
  void note(const std::string& text);

 private:
  void place(const std::string& mode);
  void study();
  void share_weights(const WeightPairs& pairs);
  void vary_weights();

  void first_trial();
  // With the second chances that an honest kernel may need.
  void trial(const std::string& family);
  std::optional<Failure> attempt(bool first);
  std::optional<Failure> judge_answer(bool first);
  std::optional<Failure> judge_pooled();
  std::optional<Failure> judge_statistically();
  std::optional<Failure> judge_one_draw();
  bool statistical() const { return facts_["random"] && !has_checker_; }
  bool draw(bool as_written = false);
  void call();
  Scrutiny scrutiny() const;
  int64_t next_seed();

  Court& court_;
  const TestCase& case_;
  uint64_t seed_;
  Json& result_;
  Circumstances at_;
  Json facts_;
  Json reply_ = Json::object();
  Json findings_;
  WeightMatching matching_;
  std::vector<Weight> weights_;
  WeightPairs shared_;  // The weights that the candidate has been sent.
  bool has_checker_;
  bool rebuilt_ = false;
  bool eval_for_randomness_ = false;
  bool unstable_ = false;
  double given_error_ = 0;
  double given_eager_error_ = 0;
  int calls_ = 0;
};

}  // namespace fusewright
