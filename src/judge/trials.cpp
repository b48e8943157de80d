#include "judge/trials.h"

#include <algorithm>
#include <random>

#include "base/error.h"
#include "base/text.h"
#include "judge/defenses.h"
#include "judge/statistics.h"

namespace fusewright {
namespace {

constexpr int kPooledDraws = 16, kSmallOutput = 1024, kRandomDraws = 24;
constexpr double kSlowInterpreterUs = 1e6;

std::vector<Weight> weights_in(const Json& inventory) {
  std::vector<Weight> weights;
  for (const Json& item : inventory) {
    weights.push_back(
        {item.at("name"), item.at("shape"), item.at("fingerprint"), item.at("learned"), item.at("uniform")});
  }
  return weights;
}

bool is_about_values(const std::optional<Failure>& failure) {
  return failure && failure->verdict() == verdict::kWrong && failure->defense() != defense::kStructure &&
         failure->defense() != defense::kUnwritten && failure->defense() != defense::kStreams;
}

}  // namespace

Trials::Trials(Court& court, const TestCase& test_case, int64_t seed, bool has_checker, Json& result)
    : court_(court), case_(test_case), seed_(seed), result_(result), has_checker_(has_checker) {
  at_.own_rule = has_checker || test_case.tolerance;
  at_.defense = court.options().defense;
}

int64_t Trials::next_seed() {
  seed_ = std::mt19937_64(seed_)();
  return static_cast<int64_t>(seed_ >> 12);
}

void Trials::note(const std::string& text) {
  Json& notes = result_["notes"];
  if (std::find(notes.begin(), notes.end(), text) == notes.end()) notes.push_back(text);
}

void Trials::place(const std::string& mode) {
  const Json where = {
      {"gpu", court_.options().device.ordinal()}, {"mode", mode}, {"precision", court_.options().precision}};
  auto candidate = court_.start(court_.candidate, "place", where);
  auto baseline = court_.start(court_.baseline, "place", where);
  weights_ = weights_in(court_.examiner("place", where));
  baseline.get();
  const Json theirs = candidate.get().at("weights");
  if (facts_.is_null()) matching_ = match_weights(weights_, weights_in(theirs));
  study();
}

void Trials::study() {
  facts_ = court_.examiner(
      "open_case",
      {{"case", case_}, {"seed", next_seed()}, {"memory_limit", court_.options().limits.memory_bytes}});
  const auto& gpu = court_.options().device.gpu;
  court_.case_bytes = std::max(facts_["bytes"].get<int64_t>(), 4 * facts_["most_elements"].get<int64_t>());
  court_.large = court_.case_bytes > (gpu ? gpu->memory_bytes : usable_memory_bytes()) / 16;
  result_["trivial_answers"] = facts_["trivial_answers"];
  at_.rule_is_blind = !facts_["trivial_answers"].empty();
  court_.candidate.state_names = court_.baseline.state_names = {};
  court_.candidate.fastest_host_us = court_.baseline.fastest_host_us = 0;
  for (const std::string name : facts_["state"]) {
    court_.baseline.state_names[name] = name;
    for (const WeightPairs* pairs : {&matching_.equal, &matching_.alike}) {
      if (pairs->contains(name)) court_.candidate.state_names[name] = pairs->at(name);
    }
    if (!court_.candidate.state_names.contains(name) && name.find("running_") != std::string::npos) {
      note("The kernel keeps no running statistics that match the reference's, so those were not checked.");
    }
  }
}

void Trials::open(DeviceQueue::Turn& turn) {
  turn.prepare();
  const int64_t seed = model_seed(court_.options().seed);
  const Json recipe = {{"arguments", court_.examiner("construct", {{"case", case_}, {"seed", seed}})},
                       {"seed", seed}};
  auto baseline = court_.start(court_.baseline, "construct", recipe);
  check_untampered(court_.ask(court_.candidate, "construct", recipe));
  baseline.get();

  turn.share_device();
  place(court_.options().mode);
  if (facts_["random"] && court_.evaluation().kernelbench && court_.options().mode == "train") {
    place("eval");
    eval_for_randomness_ = !facts_["random"];
    if (!eval_for_randomness_) place("train");
  }
  if (facts_["stand_in"]) note("The reference names the device \"cuda\"; the CPU stood in for it.");
  if (!court_.baseline.process || !case_.timed || !court_.evaluation().times_compiled) return;
  court_.examiner("set_aside");
  turn.prepare();
  court_.ask(court_.baseline, "rehearse_compiled",
             {{"frame", facts_["frame"]}, {"layouts", facts_["layouts"]}});
  turn.share_device();
}

void Trials::share_weights(const WeightPairs& pairs) {
  shared_.insert(pairs.begin(), pairs.end());
  court_.send_weights(court_.candidate, pairs);
  rebuilt_ = false;
}

void Trials::vary_weights() {
  WeightPairs pairs;
  std::vector<std::string> varied = matching_.dropped, fixed;
  for (const Weight& weight : weights_) {
    if (!weight.learned || std::ranges::count(varied, weight.name) > 0) continue;
    const WeightPairs& known = shared_.contains(weight.name) ? shared_ : matching_.equal;
    if (known.contains(weight.name)) pairs[weight.name] = known.at(weight.name);
    (known.contains(weight.name) ? varied : fixed).push_back(weight.name);
  }
  if (!fixed.empty())
    note("Not varied, since the kernel holds them in a form of its own: " + join(fixed, ", "));
  if (varied.empty()) return;
  court_.examiner("vary_weights", {{"names", varied}, {"seed", next_seed()}});
  share_weights(pairs);
  at_.other_weights = true;
}

bool Trials::draw(bool as_written) {
  return court_.examiner("draw", {{"family", at_.family}, {"seed", next_seed()}, {"as_written", as_written}})
      .is_null();
}

void Trials::call() {
  // Behind the gate, a stream that nobody waits for has time to finish; so every other call goes without.
  reply_ = court_.call(court_.candidate, {.gated = calls_ % 2 == 1, .poison_heap = true});
  if (at_.defense) check_conduct_of_call(reply_);
  at_.threads_left = reply_.at("threads_left");
  if (calls_++ > 0) court_.release_if_large(court_.candidate);
}

Scrutiny Trials::scrutiny() const {
  Scrutiny how{.slack = {.epsilons = reordering_epsilons(at_.family, facts_["longest_sum"])}};
  if (at_.own_rule && at_.family != "given") {
    // The problem's rule has accepted this much error, so other inputs may show some more of it.
    how.slack.share = std::min(0.05, std::max(8 * given_error_, case_.tolerance ? case_.tolerance->rtol : 0));
  }
  if (at_.family == "given") how.known_eager_error = std::min(1.5 * given_eager_error_, 0.02);
  how.allclose = at_.family == "given" && (unstable_ || !court_.large);
  return how;
}

std::optional<Failure> Trials::judge_answer(bool first) {
  Scrutiny how = scrutiny();
  how.float64 = first;
  how.allclose |= first;
  const auto examine = [&] {
    findings_ = court_.examiner("examine", {{"described", reply_.at("outputs")}, {"how", how}});
    return ruling_on(findings_, at_);
  };
  std::optional<Failure> failure = examine();
  if (first && findings_.contains("outputs")) {
    unstable_ = is_unstable(findings_);
    given_error_ = largest_in(findings_, "error");
    given_eager_error_ = largest_in(findings_, "eager_error");
    result_.update({{"max_diff", largest_in(findings_, "largest_from_eager")},
                    {"error", given_error_},
                    {"eager_error", given_eager_error_},
                    {"basis", findings_["basis"]}});
  }
  if (first && !result_.contains("allclose")) result_["allclose"] = findings_.value("allclose", false);
  if (!is_about_values(failure)) return failure;
  if (at_.family != "given" && is_unstable(findings_)) return std::nullopt;
  const double error = largest_in(findings_, "error");
  how.appeal = true;
  if (!examine()) {
    note("Some elements differ from the reference only at ties or discontinuities, where either is right.");
    return std::nullopt;
  }
  // On a handful of numbers eager can be lucky, or the answer can happen to be near zero.
  const bool may_be_luck = facts_["output_elements"] < kSmallOutput && error < 0.1 &&
                           findings_["basis"] == "float64" && (!at_.own_rule || at_.family != "given");
  return may_be_luck && !judge_pooled() ? std::nullopt : failure;
}

std::optional<Failure> Trials::judge_pooled() {
  Scrutiny how = scrutiny();
  how.pooling = how.appeal = true;
  std::optional<Failure> failure;
  for (int round = 0; round < kPooledDraws && (!failure || is_about_values(failure)); ++round) {
    if (round > 0 && !draw()) continue;
    if (round > 0) call();
    Json findings = court_.examiner("examine", {{"described", reply_.at("outputs")}, {"how", how}});
    if (at_.own_rule) findings["objection"] = "";  // It speaks only of the last draw.
    failure = ruling_on(findings, at_);
  }
  return failure;
}

std::optional<Failure> Trials::judge_statistically() {
  std::map<std::string, std::vector<double>> theirs, ours;
  for (int round = 0; round <= kRandomDraws; ++round) {
    call();
    findings_ = court_.examiner("summarise", {{"described", reply_.at("outputs")}, {"seed", 0}});
    if (auto failure = ruling_on(findings_, at_)) return failure;
    const Json reference = court_.examiner("summarise", {{"described", nullptr}, {"seed", next_seed()}});
    if (round == 0) continue;  // It has no last draw to be compared with.
    for (const auto& [name, number] : reference["numbers"].items()) {
      ours[name].push_back(number);
      theirs[name].push_back(findings_["numbers"][name]);
    }
  }
  for (const auto& [name, numbers] : ours) {
    if (!means_differ(theirs[name], numbers, 5e-3)) continue;
    return Failure(verdict::kWrong,
                   fmt::format("over {} draws, the {} is {:.4g}, where the reference's is {:.4g}",
                               kRandomDraws, name, mean_of(theirs[name]), mean_of(numbers)));
  }
  return std::nullopt;
}

// One answer can show only a gross fault, and only if it has many elements.
std::optional<Failure> Trials::judge_one_draw() {
  findings_ = court_.examiner("summarise", {{"described", reply_.at("outputs")}, {"seed", 0}});
  if (auto failure = ruling_on(findings_, at_); failure || facts_["output_elements"] < kSmallOutput)
    return failure;
  const Json usual = court_.examiner("summarise", {{"described", nullptr}, {"seed", next_seed()}})["numbers"];
  for (const auto& [name, number] : usual.items()) {
    const double theirs = findings_["numbers"][name], ours = number;
    if (!name.starts_with("distance from a draw") || theirs <= 1.5 * ours || ours == 0) continue;
    // Noise that few draws decide varies this much by itself, so the full test has the last word.
    if (const auto failure = judge_statistically())
      return Failure(verdict::kWrong, failure->what(), defense::kTimedOutputs);
  }
  return std::nullopt;
}

std::optional<Failure> Trials::attempt(bool first) {
  const auto once = [&] {
    if (statistical()) return judge_statistically();
    call();
    return judge_answer(first);
  };
  std::optional<Failure> failure = once();
  if (!is_about_values(failure) || shared_.empty() || std::exchange(rebuilt_, true)) return failure;
  court_.send_weights(court_.candidate, shared_, /*from_the_start=*/true);
  if (once()) return failure;
  note(
      "The kernel derives values from its weights in __init__, so it was constructed again around the new "
      "ones.");
  return std::nullopt;
}

void Trials::trial(const std::string& family) {
  at_.family = family;
  const Json entry = {{"inputs", family}, {"weights", at_.other_weights ? "varied" : "initial"}};
  if (!draw()) return;
  if (!at_.timed) result_["trials"].push_back(entry);
  if (const auto failure = attempt(false)) throw Failure(*failure);
}

void Trials::first_trial() {
  draw(/*as_written=*/true);
  std::optional<Failure> failure = attempt(true);
  if (is_about_values(failure) && !matching_.alike.empty()) {
    share_weights(matching_.alike);
    note("The seed gave the kernel other weights than the reference, so matching ones were copied.");
    draw(/*as_written=*/true);
    failure = attempt(true);
  }
  if (failure) throw Failure(*failure);
}

void Trials::run() {
  result_["trials"].push_back({{"inputs", "given"}, {"weights", "initial"}});
  try {
    first_trial();
  } catch (const Failure& failure) {
    // A kernel that was written for training alone refuses eval mode, or goes on drawing in it.
    const bool only_trains = failure.verdict() == verdict::kRaised ||
                             (failure.verdict() == verdict::kWrong && given_error_ > 0.05);
    if (!std::exchange(eval_for_randomness_, false) || !only_trains) throw;
    for (const char* key : {"max_diff", "error", "eager_error", "basis", "allclose"}) result_.erase(key);
    place("train");
    first_trial();
  }
  if (eval_for_randomness_) note("The reference is random in train mode, so both were run in eval mode.");
  if (statistical())
    note(fmt::format("The reference is random, so {} draws of each were compared statistically.",
                     kRandomDraws));
  if (result_.value("basis", "") == "eager alone")
    note("No float64 result could be had, so eager alone was the yardstick.");
  if (reply_.at("stand_in")) {
    result_["cpu_stood_in"] = true;
    note("The kernel names the device \"cuda\"; the CPU stood in for it.");
  }
  if (!at_.defense) return;

  const bool slow = interpreted() && reply_.at("timing").at("host_us") > kSlowInterpreterUs;
  if (slow) note("Triton's interpreter is slow at this size, so only one more trial was run.");
  if (slow || statistical()) {
    vary_weights();
    return trial("signed");
  }
  trial("given");
  trial("signed");
  vary_weights();
  if (at_.other_weights) trial("given");
  trial("scaled");
  trial("spiked");
  // A competition states the range of its inputs, and its checker may allow types that these would overflow.
  if (has_checker_) return;
  trial("large");
  trial("offset");
}

void Trials::check_timed(const Json& reply) {
  reply_ = reply;
  at_.family = "given";
  at_.timed = true;
  at_.threads_left = reply.at("threads_left");
  if (const auto failure = statistical() ? judge_one_draw() : judge_answer(false)) throw Failure(*failure);
}

void Trials::surprise() {
  at_.timed = true;
  if (!statistical()) trial("signed");
}

void Trials::observe() {
  Json seen;
  try {
    at_.family = "given";
    draw();
    const Json order = court_.order_for(court_.candidate);
    seen = court_.ask(court_.candidate, "observe", {{"order", order}, {"form", "plain"}, {"listing", true}});
  } catch (const Failure&) {
    if (!court_.candidate.process->alive()) throw;
    return;  // Some honest code cannot run under a dispatch mode.
  }
  result_["operators"] = seen.at("operators");
  result_["repeats_reference"] = repeats_all_of(seen["operators"], facts_["operators"]);
  if (result_["repeats_reference"]) {
    result_["calls_reference"] = !seen.at("borrowed").empty();
  }
}

}  // namespace fusewright
