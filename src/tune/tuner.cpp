#include "tune/tuner.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/checksum.h"
#include "emit/plan_builder.h"
#include "schedule/candidates.h"
#include "support/parallel.h"

namespace fusewright {
namespace {

constexpr int kScreeningRuns = 15;
constexpr int kFinalRuns = 60;
constexpr size_t kFinalists = 4;
constexpr size_t kCandidatesForTinyGroups = 4;
// No kernel moves more than this share of the memory bus's peak.
constexpr double kReachableBandwidth = 0.92;

class Search {
 public:
  Search(const TunerOptions& options, TrialWorker& worker, const Group& group,
         const std::vector<Candidate>& candidates)
      : options_(options),
        worker_(worker),
        group_(group),
        candidates_(candidates),
        compile_(options.device.compiler()) {}

  // Tries candidates in order, a batch to each round of compiling, until the time is up. Gives none if the
  // reference cannot run.
  std::vector<Trial> run(double seconds) {
    const Stopwatch watch;
    const Target& target = options_.target;
    const double floor_us = static_cast<double>(group_.bytes()) / (kReachableBandwidth * target.bytes_per_us);
    const bool is_tiny = target.microseconds(static_cast<double>(group_.bytes()),
                                             static_cast<double>(group_.operations())) < target.launch_us / 8;
    const size_t count = is_tiny && !group_.contraction
                             ? std::min(candidates_.size(), kCandidatesForTinyGroups)
                             : candidates_.size();
    const Reference reference =
        reference_for(group_, target.is_gpu ? cuda_architecture(target.capability) : "cpu", options_.symbols,
                      options_.sizes);
    std::vector<const Plan*> to_compile = {&reference.plain, &reference.exact};
    plans_.reserve(count);

    while (plans_.size() < count) {
      const size_t first = plans_.size();
      while (plans_.size() < std::min(count, first + std::max(2, usable_cores()))) {
        to_compile.push_back(&plans_.emplace_back(
            plan_for_candidate(candidates_[plans_.size()], options_.architecture, options_.symbols)));
      }
      parallel_for_each(to_compile.size(), [&](size_t each) { compile_(*to_compile[each]); });
      to_compile.clear();
      if (first == 0 && !worker_.set_reference(reference).empty()) return {};
      for (size_t each = first;
           each < plans_.size() && (best_us() == INFINITY || watch.seconds() < 1.5 * seconds); ++each) {
        trials_.push_back(measured(each, kScreeningRuns));
      }
      const bool is_at_floor = target.is_gpu && best_us() <= floor_us;
      if (best_us() < INFINITY &&
          (is_at_floor || watch.seconds() > seconds || trials_.size() < plans_.size()))
        break;
    }
    retime_finalists();
    return std::move(trials_);
  }

 private:
  Trial measured(size_t candidate, int runs) {
    TrialResult result;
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
  const Group& group_;
  const std::vector<Candidate>& candidates_;
  const PlanCompiler compile_;
  std::vector<Plan> plans_;
  std::vector<Trial> trials_;
};

// The groups that one kernel serves.
struct Kind {
  const Group* example;
  double estimated_us = 0;  // For all of them.
  std::optional<TuningRecord> record;
  Tuned::Source source = Tuned::Source::kReused;
};

std::string key_of(const Group& group, const TunerOptions& options) {
  std::string identity = options.target.name + "\n" + to_string(group, false);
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

}  // namespace

std::vector<Tuned> tune(const std::vector<const Group*>& groups, const TunerOptions& options,
                        TuningRecords& records, Progress& progress) {
  const Target& target = options.target;
  std::vector<Tuned> results(groups.size());
  std::map<std::string, Kind> kinds;
  for (size_t each = 0; each < groups.size(); ++each) {
    const Group& group = *groups[each];
    results[each].key = key_of(group, options);
    kinds.emplace(results[each].key, Kind{&group}).first->second.estimated_us +=
        target.launch_us +
        target.microseconds(static_cast<double>(group.bytes()), static_cast<double>(group.operations()));
  }

  std::vector<std::string> untuned;
  double untuned_us = 0;
  for (auto& [key, kind] : kinds) {
    kind.record = records.find(key);
    if (kind.record && candidate_named(kind.record->winner, *kind.example, target)) continue;
    kind.record = TuningRecord{target.name};
    kind.source = Tuned::Source::kEstimated;
    untuned.push_back(key);
    untuned_us += kind.estimated_us;
  }
  std::ranges::stable_sort(untuned, std::greater(),
                           [&](const std::string& key) { return kinds[key].estimated_us; });

  TrialWorker worker(options.device);
  const Stopwatch watch;
  for (size_t done = 0; done < untuned.size() && watch.seconds() < options.budget_seconds; ++done) {
    progress.advance(static_cast<int64_t>(done), std::ssize(untuned));
    Kind& kind = kinds[untuned[done]];
    const double seconds = (options.budget_seconds - watch.seconds()) * kind.estimated_us / untuned_us;
    untuned_us -= kind.estimated_us;
    const std::vector<Candidate> candidates = candidates_for(*kind.example, target);
    kind.record->trials = Search(options, worker, *kind.example, candidates).run(seconds);
    if (kind.record->trials.empty()) continue;
    kind.record->winner = winner_among(kind.record->trials);
    kind.source = Tuned::Source::kMeasured;
    // If every candidate failed, the cause may pass, as a full GPU does.
    if (kind.record->winner != "plain") records.remember(untuned[done], *kind.record);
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
