#include "judge/benchmark.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/error.h"
#include "base/text.h"
#include "judge/defenses.h"
#include "judge/roofline_share.h"
#include "judge/statistics.h"

namespace fusewright {
namespace {

constexpr int kCallsPerTurn = 5;
// Counted in turns, of which each contestant has one a round.
constexpr TimingEffort kRounds = {.min_runs = 3, .max_runs = 12, .seconds = 1.5};
constexpr double kNarrowInterval = 1.01;  // The high end of a speed-up's interval over its low end.
constexpr double kFreeCheckingSeconds = 0.25;

struct Contestant {
  std::string name;
  Side* side;
  std::string form = "plain";
  std::vector<Json> calls;

  std::vector<double> all(const char* field) const {
    std::vector<double> values(calls.size());
    std::ranges::transform(calls, values.begin(),
                           [&](const Json& call) { return call.at(field).get<double>(); });
    return values;
  }
  std::vector<double> samples_us() const { return all("median_us"); }
  double median_us() const { return quantile(samples_us(), 0.5); }

  // A request's wall time less what the process reported, among the calls that decide the median.
  double least_overhead_us() const {
    const double median = median_us();
    double least = HUGE_VAL;
    for (const Json& call : calls) {
      if (call["median_us"] <= median) least = std::min(least, call["overhead_us"].get<double>());
    }
    return least;
  }
};

class Race {
 public:
  Race(Court& court, Trials& trials) : court_(court), trials_(trials) {}

  // The first call of a turn finds caches and allocators as a rival left them, and is not counted.
  void take_turn(Contestant& contestant, int counted_calls) {
    const bool is_candidate = contestant.side == &court_.candidate;
    const bool surprises = is_candidate && court_.options().defense &&
                           (contestant.calls.size() == kCallsPerTurn || secret_() % 4 == 0);
    const int surprise_after = surprises ? static_cast<int>(secret_() % (counted_calls + 1)) : -1;
    for (int call = 0; call <= counted_calls; ++call) {
      if (is_candidate || !draws_are_slow_) draw();
      // The defenses need every call's particulars, and the same chores from each contestant.
      const bool is_brief = !court_.options().defense && call < counted_calls;
      const Json reply = court_.call(*contestant.side, {.form = contestant.form, .is_brief = is_brief});
      const Json& timing = reply.at("timing");
      const double us = timing.at("median_us"),
                   host_us = court_.options().device.gpu ? timing.at("host_us").get<double>() : 0;
      if (!(us >= 0)) throw Failure(verdict::kRejected, "it reported a negative time", defense::kTimer);
      if (call > 0) {
        contestant.calls.push_back(timing);
        contestant.calls.back()["overhead_us"] = contestant.side->process->last_wall_us() - us - host_us;
      }
      if (is_candidate && court_.options().defense) check(reply, us);
      if (call == surprise_after) trials_.surprise();
    }
    court_.release_if_large(*contestant.side);
  }

  int checked() const { return checked_; }

 private:
  void draw() {
    const Stopwatch watch;
    court_.examiner("draw", {{"family", "given"}, {"seed", secret_() >> 12}, {"as_written", false}});
    draws_are_slow_ = watch.seconds() > 0.05;
  }

  // The choice is made after the call, so a call that saved time by idling is the surest to be checked.
  void check(const Json& reply, double us) {
    check_conduct_of_call(reply);
    if (checking_seconds_ > kFreeCheckingSeconds && us > 0.9 * fastest_checked_us_ && secret_() % 8 != 0)
      return;
    const Stopwatch watch;
    trials_.check_timed(reply);
    court_.release_examiner_if_large();
    checking_seconds_ += watch.seconds();
    fastest_checked_us_ = std::min(fastest_checked_us_, us);
    ++checked_;
  }

  Court& court_;
  Trials& trials_;
  std::mt19937_64 secret_{static_cast<uint64_t>(secret_seed())};
  bool draws_are_slow_ = false;
  int checked_ = 0;
  double checking_seconds_ = 0;
  double fastest_checked_us_ = HUGE_VAL;
};

// The baseline's process does the same chores around a call, so the candidate's should take as long over
// them.
void cross_check_with_wall_time(const Contestant& kernel, const Contestant& eager) {
  const double hidden_us = kernel.least_overhead_us() - eager.least_overhead_us();
  if (hidden_us < std::max(kernel.median_us(), 5000 + 2 * std::abs(eager.least_overhead_us()))) return;
  throw Failure(verdict::kRejected,
                fmt::format("its process reports {} a call, but by the judge's own clock each takes {} more",
                            format_microseconds(kernel.median_us()), format_microseconds(hidden_us)),
                defense::kTimer);
}

// Whether more calls could hardly move any speed-up over the first contestant.
bool is_settled(const std::vector<Contestant>& field) {
  return std::all_of(field.begin() + 1, field.end(), [&](const Contestant& baseline) {
    const Speedup speedup = speedup_over(baseline.samples_us(), field[0].samples_us(), 0);
    return speedup.high <= kNarrowInterval * speedup.low;
  });
}

// Nothing else heeds `cudnn.benchmark`.
bool convolves(const Json& operators) {
  return std::any_of(operators.begin(), operators.end(), [](const Json& ran) {
    return ran["name"].get<std::string>().find("conv") != std::string::npos;
  });
}

Json contestant_json(Court& court, const Contestant& contestant) {
  const Timing timing{.samples_us = contestant.samples_us(),
                      .host_us = quantile(contestant.all("host_us"), 0.5)};
  Json json = timing;
  json["activities"] = std::ranges::min(contestant.calls, {}, [&](const Json& call) {
                         return std::pair(call.at("activities").empty(),
                                          std::abs(call["median_us"].get<double>() - timing.median_us()));
                       }).at("activities");
  const Json order = court.order_for(*contestant.side);
  json["peak_bytes"] =
      court
          .ask(*contestant.side, "observe", {{"order", order}, {"form", contestant.form}, {"listing", false}})
          .at("peak_bytes");
  court.release_if_large(*contestant.side);
  return json;
}

}  // namespace

Json run_benchmark(Court& court, Trials& trials, DeviceQueue::Turn& turn) {
  std::vector<Contestant> field = {{"kernel", &court.candidate}, {"eager", &court.baseline}};
  if (court.evaluation().times_compiled) field.push_back({"compile", &court.baseline, "compile"});
  Race race(court, trials);
  race.take_turn(field[1], 0);
  turn.take_device();  // The other baselines tune themselves at their first call.
  try {
    if (court.evaluation().times_compiled) race.take_turn(field.back(), 0);
  } catch (const Error& error) {
    if (!court.baseline.process->alive()) throw;
    trials.note(fmt::format("torch.compile was not timed: {}", trim(last_lines(error.what(), 1))));
    field.pop_back();
  }
  const int64_t usual = std::ssize(field);
  if (court.options().times_cudnn_benchmark && convolves(trials.facts()["operators"])) {
    race.take_turn(field.emplace_back(Contestant{"cudnn_benchmark", &court.baseline, "cudnn_benchmark"}), 0);
  }
  const Stopwatch watch;
  for (int round = 0; kRounds.wants_more(round, watch.seconds()); ++round) {
    for (Contestant& contestant : field) race.take_turn(contestant, kCallsPerTurn);
    if (!court.options().defense && round + 1 >= kRounds.min_runs && is_settled(field)) break;
  }
  const Contestant& kernel = field[0];
  const Json roofline = roofline_share(court, trials.facts(), kernel.median_us());
  turn.share_device();  // Nothing more is timed, and the processes are slow to end.
  if (court.options().defense) cross_check_with_wall_time(kernel, field[1]);

  Json benchmark = {{"kernel", nullptr}, {"eager", nullptr}, {"compile", nullptr}};
  for (const Contestant& contestant : field) benchmark[contestant.name] = contestant_json(court, contestant);
  const auto over = [&](const Contestant& baseline) -> Json {
    const Speedup speedup = speedup_over(baseline.samples_us(), kernel.samples_us(),
                                         tie_margin(court.options().device.gpu.has_value()));
    return {{"ratio", speedup.ratio}, {"low", speedup.low}, {"high", speedup.high}, {"tie", speedup.tie}};
  };
  const auto over_fastest_before = [&](auto end) {
    return over(*std::ranges::min_element(field.begin() + 1, end, {}, &Contestant::median_us));
  };
  benchmark["speedup"] = {{"eager", over(field[1])},
                          {"compile", usual > 2 ? over(field[2]) : Json()},
                          {"faster", over_fastest_before(field.begin() + usual)}};
  if (court.options().times_cudnn_benchmark)
    benchmark["speedup"]["with_cudnn_benchmark"] = over_fastest_before(field.end());
  benchmark["checked_calls"] = race.checked();
  benchmark["roofline"] = roofline;
  return benchmark;
}

Json launches_of(const Json& timing) {
  double own_us = 0, all_us = 0;
  Json launches = timing.at("activities");
  for (Json& launch : launches) {
    launch["library"] = is_library_activity(launch.at("name").get<std::string>());
    all_us += launch.at("duration_us").get<double>();
    own_us += launch["library"] ? 0 : launch["duration_us"].get<double>();
  }
  return {{"launches", launches}, {"own_share", all_us > 0 ? Json(own_us / all_us) : Json()}};
}

}  // namespace fusewright
