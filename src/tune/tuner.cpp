#include "tune/tuner.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <mutex>

#include "base/checksum.h"
#include "base/error.h"
#include "emit/plan_builder.h"
#include "ir/shape.h"
#include "schedule/candidates.h"
#include "support/parallel.h"

namespace fusewright {
namespace {

constexpr int kScreeningRuns = 15;
constexpr int kFinalRuns = 60;
constexpr size_t kFinalists = 4;
constexpr size_t kCandidatesForTinyGroups = 4;
constexpr int kPlansOfAWavePerCore = 3;
constexpr double kCandidatesPerSecond = 2;  // Of budget, in one batch: the cores may be shared with others.
// No kernel moves more than this share of the memory bus's peak.
constexpr double kReachableBandwidth = 0.92;

using Refusals = std::map<const Plan*, std::string>;

// Fills the cache that the trial worker compiles from, and notes what the compiler refuses.
void compile_together(const std::vector<const Plan*>& plans, const TunerOptions& options,
                      Refusals& refusals) {
  const PlanCompiler compile = options.device.compiler();
  std::mutex mutex;
  parallel_for_each(plans.size(), [&](size_t each) {
    try {
      compile(*plans[each]);
    } catch (const Error& error) {
      if (error.fault() != Fault::kInternal) throw;
      const std::lock_guard lock(mutex);
      refusals[plans[each]] = error.what();
    }
  });
}

class Search {
 public:
  Search(const TunerOptions& options, TrialWorker& worker, Refusals& refusals, const Group& group)
      : options_(options),
        worker_(worker),
        refusals_(refusals),
        group_(group),
        candidates_(candidates_for(group, options.target)),
        reference_(reference_for(group,
                                 options.target.is_gpu ? cuda_architecture(options.target.capability) : "cpu",
                                 options.symbols, options.sizes)) {
    const Target& target = options.target;
    const bool is_tiny = target.microseconds(static_cast<double>(group.bytes()),
                                             static_cast<double>(group.operations())) < target.launch_us / 8;
    if (is_tiny && !group.contraction)
      candidates_.resize(std::min(candidates_.size(), kCandidatesForTinyGroups));
    plans_.reserve(candidates_.size());
  }

  // What must be compiled before `run`.
  std::vector<const Plan*> first_batch() {
    return concatenated(std::vector<const Plan*>{&reference_.plain, &reference_.exact}, next_batch());
  }

  // Tries candidates in order, a batch to each round of compiling, until the time is up. Gives none if the
  // reference cannot run.
  std::vector<Trial> run(double seconds) {
    const Stopwatch watch;
    const Target& target = options_.target;
    const double floor_us = static_cast<double>(group_.bytes()) / (kReachableBandwidth * target.bytes_per_us);
    if (!worker_.set_reference(reference_).empty()) return {};
    for (;;) {
      while (trials_.size() < plans_.size() && (best_us() == INFINITY || watch.seconds() < 1.5 * seconds))
        trials_.push_back(measured(trials_.size(), kScreeningRuns));
      const bool is_at_floor = target.is_gpu && best_us() <= floor_us;
      const bool is_settled = best_us() < INFINITY &&
                              (is_at_floor || watch.seconds() > seconds || trials_.size() < plans_.size());
      if (is_settled || plans_.size() == candidates_.size()) break;
      compile_together(next_batch(), options_, refusals_);
    }
    retime_finalists();
    return std::move(trials_);
  }

 private:
  std::vector<const Plan*> next_batch() {
    std::vector<const Plan*> batch;
    const double size = std::min<double>(usable_cores(), kCandidatesPerSecond * options_.budget_seconds);
    while (plans_.size() < candidates_.size() && static_cast<double>(batch.size()) < std::max(2.0, size)) {
      batch.push_back(&plans_.emplace_back(
          plan_for_candidate(candidates_[plans_.size()], options_.architecture, options_.symbols)));
    }
    return batch;
  }

  Trial measured(size_t candidate, int runs) {
    TrialResult result{refusals_[&plans_[candidate]]};
    if (result.fault.empty())
      options_.quietly([&] { result = worker_.try_candidate(plans_[candidate], runs); });
    return {candidates_[candidate].name, result.time_us, result.fault};
  }

  double best_us() const {
    double best = INFINITY;
    for (const Trial& trial : trials_) best = trial.fault.empty() ? std::min(best, trial.time_us) : best;
    return best;
  }

  // The fastest of many short measurements is partly luck.
  void retime_finalists() {
    std::vector<size_t> finalists;
    for (size_t each = 0; each < trials_.size(); ++each) {
      if (trials_[each].fault.empty() && trials_[each].time_us < 1.05 * best_us()) finalists.push_back(each);
    }
    std::ranges::sort(finalists, {}, [&](size_t each) { return trials_[each].time_us; });
    finalists.resize(finalists.size() > 1 && best_us() < 1000 ? std::min(finalists.size(), kFinalists) : 0);
    for (const size_t each : finalists) trials_[each] = measured(each, kFinalRuns);
  }

  const TunerOptions& options_;
  TrialWorker& worker_;
  Refusals& refusals_;
  const Group& group_;
  std::vector<Candidate> candidates_;
  const Reference reference_;
  std::vector<Plan> plans_;
  std::vector<Trial> trials_;
};

// The groups that one kernel serves.
struct Kind {
  const Group* example;
  std::string key;
  double estimated_us = 0;  // For all of them.
  std::optional<TuningRecord> record;
  Tuned::Source source = Tuned::Source::kReused;
};

std::string key_of(const Group& group, const TunerOptions& options) {
  std::string identity = options.target.name + "\n" + to_string(group, false);
  if (group.spare_bytes) identity += "within memory ";
  for (const SizeSymbol& symbol : options.symbols)
    identity += fmt::format("{}..{} ", symbol.range.low, symbol.range.high);
  return checksum(identity);
}

std::string winner_among(const std::vector<Trial>& trials) {
  const auto time = [](const Trial& trial) { return trial.fault.empty() ? trial.time_us : INFINITY; };
  const Trial& best = *std::ranges::min_element(trials, {}, time);
  return best.fault.empty() ? best.candidate : "plain";
}

std::optional<Candidate> candidate_named(const std::string& name, const Group& group, const Target& target) {
  if (name == "plain") return plain_candidate(group, target);
  std::vector<Candidate> candidates = candidates_for(group, target);
  const auto found =
      name.empty() ? candidates.begin() : std::ranges::find(candidates, name, &Candidate::name);
  return found != candidates.end() ? std::optional(std::move(*found)) : std::nullopt;
}

// Several kinds are compiled together, so that no core waits for another's last kernel, and are then measured
// in one turn on the device. The wait for that turn is not charged to the budget.
void measure_in_waves(const std::vector<Kind*>& kinds, const TunerOptions& options, Progress& progress) {
  double seconds_left = options.budget_seconds, unmeasured_us = 0;
  for (const Kind* kind : kinds) unmeasured_us += kind->estimated_us;
  TrialWorker worker(options.device);
  for (size_t done = 0; done < kinds.size() && seconds_left > 0;) {
    const Stopwatch compiling;
    Refusals refusals;
    std::deque<Search> wave;
    std::vector<const Plan*> plans;
    while (done + wave.size() < kinds.size() &&
           std::ssize(plans) < kPlansOfAWavePerCore * (usable_cores() - 1) + 1)
      plans = concatenated(
          plans,
          wave.emplace_back(options, worker, refusals, *kinds[done + wave.size()]->example).first_batch());
    compile_together(plans, options, refusals);
    // What has been compiled is worth a share of the budget as it stood before.
    const double seconds_per_us = seconds_left / unmeasured_us;
    seconds_left -= compiling.seconds();
    options.with_device([&] {
      const Stopwatch measuring;
      for (Search& search : wave) {
        progress.advance(static_cast<int64_t>(done), std::ssize(kinds));
        Kind& kind = *kinds[done++];
        kind.record->trials = search.run(seconds_per_us * kind.estimated_us);
        unmeasured_us -= kind.estimated_us;
      }
      worker.forget_reference();
      seconds_left -= measuring.seconds();
    });
  }
}

}  // namespace

std::vector<Tuned> tune(const std::vector<const Group*>& groups, const TunerOptions& options,
                        TuningRecords& records, Progress& progress) {
  const Target& target = options.target;
  std::vector<Tuned> results(groups.size());
  std::map<std::string, Kind> kinds;
  for (size_t each = 0; each < groups.size(); ++each) {
    const Group& group = *groups[each];
    results[each].key = key_of(group, options);
    kinds.emplace(results[each].key, Kind{&group, results[each].key}).first->second.estimated_us +=
        target.launch_us +
        target.microseconds(static_cast<double>(group.bytes()), static_cast<double>(group.operations()));
  }

  std::vector<Kind*> untuned;
  for (auto& [key, kind] : kinds) {
    kind.record = records.find(key);
    if (kind.record && candidate_named(kind.record->winner, *kind.example, target)) continue;
    kind.record = TuningRecord{target.name};
    kind.source = Tuned::Source::kEstimated;
    untuned.push_back(&kind);
  }
  std::ranges::stable_sort(untuned, std::greater(), &Kind::estimated_us);
  measure_in_waves(untuned, options, progress);
  for (Kind* kind : untuned) {
    if (kind->record->trials.empty()) continue;
    kind->record->winner = winner_among(kind->record->trials);
    kind->source = Tuned::Source::kMeasured;
    // If every candidate failed, the cause may pass, as a full GPU does.
    if (kind->record->winner != "plain") records.remember(kind->key, *kind->record);
  }

  for (size_t each = 0; each < groups.size(); ++each) {
    const Kind& kind = kinds[results[each].key];
    results[each].winner = *candidate_named(kind.record->winner, *groups[each], target);
    results[each].source = kind.source;
    results[each].trials = kind.record->trials;
  }
  return results;
}

}  // namespace fusewright
