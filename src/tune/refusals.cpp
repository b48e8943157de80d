#include "tune/refusals.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "emit/plan_builder.h"
#include "schedule/candidates.h"
#include "support/parallel.h"

namespace fusewright {
namespace {

// One kind of group, with the candidates that were refused before one was taken.
struct Inquiry {
  const Group* example;
  const Tuned* choice;
  std::vector<Trial> refused;
  std::optional<size_t> replacement;  // Among the alternatives.
};

std::vector<Candidate> alternatives_for(const Group& group, const Target& target) {
  std::vector<Candidate> candidates = candidates_for(group, target);
  candidates.push_back(plain_candidate(group, target));
  return candidates;
}

void inquire(Inquiry& inquiry, const TunerOptions& options, const PlanCompiler& compile) {
  const auto is_taken = [&](const Candidate& candidate) {
    try {
      compile(plan_for_candidate(candidate, options.architecture, options.symbols));
      return true;
    } catch (const Error& error) {
      if (error.fault() != Fault::kInternal) throw;
      inquiry.refused.push_back({candidate.name, 0, error.what()});
      return false;
    }
  };
  if (is_taken(inquiry.choice->winner)) return;
  const auto has_failed = [&](const Candidate& candidate) {
    const auto is_its_fault = [&](const Trial& trial) {
      return trial.candidate == candidate.name && !trial.fault.empty();
    };
    return std::ranges::any_of(inquiry.refused, is_its_fault) ||
           std::ranges::any_of(inquiry.choice->trials, is_its_fault);
  };
  const std::vector<Candidate> alternatives = alternatives_for(*inquiry.example, options.target);
  for (size_t each = 0; each < alternatives.size() && !inquiry.replacement; ++each) {
    if (!has_failed(alternatives[each]) && is_taken(alternatives[each])) inquiry.replacement = each;
  }
}

}  // namespace

bool replace_refused_choices(const std::vector<const Group*>& groups, const TunerOptions& options,
                             std::vector<Tuned>& tuned, Progress& progress) {
  std::map<std::string, size_t> places;
  std::vector<Inquiry> inquiries;
  for (size_t each = 0; each < groups.size(); ++each) {
    if (tuned[each].source != Tuned::Source::kMeasured &&
        places.emplace(tuned[each].key, inquiries.size()).second)
      inquiries.push_back({groups[each], &tuned[each]});
  }
  const PlanCompiler compile = options.device.compiler();
  parallel_for_each(inquiries.size(), [&](size_t each) { inquire(inquiries[each], options, compile); });

  bool has_changed = false;
  for (size_t each = 0; each < groups.size(); ++each) {
    const auto place = places.find(tuned[each].key);
    if (place == places.end() || !inquiries[place->second].replacement) continue;
    const Inquiry& inquiry = inquiries[place->second];
    tuned[each].winner = alternatives_for(*groups[each], options.target)[*inquiry.replacement];
    tuned[each].source = Tuned::Source::kEstimated;
    tuned[each].trials = inquiry.refused;
    has_changed = true;
    if (inquiry.example != groups[each]) continue;
    progress.note(fmt::format("The compiler refused the schedule '{}', so '{}' takes its place.",
                              inquiry.refused[0].candidate, tuned[each].winner.name));
  }
  return has_changed;
}

}  // namespace fusewright
