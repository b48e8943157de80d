#pragma once

#include <functional>
#include <string>
#include <vector>

#include "passes/target.h"
#include "support/progress.h"
#include "tune/records.h"
#include "tune/worker.h"

namespace fusewright {

using Around = std::function<void(const std::function<void()>&)>;

inline void at_once(const std::function<void()>& work) { work(); }

struct TunerOptions {
  Target target;
  std::string architecture;
  TrialDevice device;
  std::vector<SizeSymbol> symbols;
  std::vector<int64_t> sizes;  // Of the symbols, to tune at.
  double budget_seconds = 0;
  // Runs a measurement while the caller's other work is held still.
  Around quietly = at_once;
  // Runs a stretch of work on the device, once others who share it have left it free.
  Around with_device = at_once;
};

struct Tuned {
  enum class Source { kMeasured, kReused, kEstimated };

  Candidate winner;
  std::string key;  // The same for groups that one kernel serves.
  Source source = Source::kEstimated;
  std::vector<Trial> trials;
};

// Chooses a candidate for each group. The budget goes to the costliest groups first, and a group that it does
// not reach takes its most promising candidate unmeasured. No candidate is timed until it has matched the
// plain schedule in float64.
std::vector<Tuned> tune(const std::vector<const Group*>& groups, const TunerOptions& options,
                        TuningRecords& records, Progress& progress);

}  // namespace fusewright
