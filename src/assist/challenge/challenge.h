#pragma once

// The propose-and-judge loop: a language model tries to beat a kernel, and the judge decides.

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "assist/llm/language_model.h"
#include "registry/command.h"

namespace fusewright {

struct Challenge {
  enum class Form { kModelNew, kCustomKernel, kBareCuda };

  Form form = Form::kModelNew;
  Path kernel;  // The one to beat.
  Path folder;  // Proposals are written here for the judge.
  int64_t rounds = 0;
  // Modules that the judge can import, but that will not be there where the kernel is used.
  std::set<std::string> absent_modules;

  // What the model is shown, beside the judge's report on the kernel.
  std::string kernel_text;
  std::string reference_text;  // Empty if the kernel is its own reference.
  std::string analysis;
  std::string goal;
  std::vector<std::string> passages;  // If there are none, the corpus is searched.

  // Gives the report of `evaluate --benchmark --profile`, wherever that runs.
  std::function<Report(const Path& kernel)> judge;
  // Called with each proposal that becomes the best, and with the record after each round.
  std::function<void(const std::string& source)> keep;
  std::function<void(const Json& record)> save;
};

// Returns the record that docs/agent.md describes. If the model fails, or the kernel to beat cannot be
// timed, its "stopped" says why.
Json run_challenge(const Challenge& challenge, LanguageModel& model, Progress& progress,
                   const std::stop_token& stop = {});

// The record's rounds, for people.
std::string challenge_table(const Json& record);

// How a kernel stands against the best, from the judge's reports on both: {"ratio", "faster"}, or null if
// they were not timed alike.
Json standing_against(const Json& best, const Json& evaluation);

}  // namespace fusewright
