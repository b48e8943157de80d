#include "assist/challenge/challenge.h"

#include <algorithm>
#include <map>

#include "assist/challenge/briefing.h"
#include "assist/llm/context.h"
#include "base/text.h"
#include "jobs/fields.h"
#include "jobs/job.h"
#include "judge/statistics.h"
#include "support/encoding.h"
#include "support/table.h"

namespace fusewright {
namespace {

constexpr size_t kFeedbackBytes = 6000;

std::vector<Json> benchmarks_in(const Json& evaluation) {
  std::vector<Json> benchmarks;
  for (const Json& one : array_field(evaluation, "cases")) {
    if (one.contains("benchmark")) benchmarks.push_back(one["benchmark"]);
  }
  return benchmarks;
}

// The geometric mean over the timed cases of the number at `pointer`.
double mean_over_cases(const Json& evaluation, const char* pointer) {
  std::vector<double> values;
  for (const Json& benchmark : benchmarks_in(evaluation))
    values.push_back(benchmark.at(Json::json_pointer(pointer)));
  return geometric_mean(values);
}

bool needed_a_stand_in(const Json& evaluation) {
  return std::ranges::any_of(array_field(evaluation, "cases"),
                             [](const Json& one) { return one.contains("cpu_stood_in"); });
}

class ChallengeRun {
 public:
  ChallengeRun(const Challenge& challenge, LanguageModel& model, Progress& progress,
               const std::stop_token& stop)
      : challenge_(challenge), model_(model), progress_(progress), stop_(stop) {}

  Json run() {
    try {
      open();
      for (int64_t number = 1; number <= challenge_.rounds; ++number) play_round(number);
    } catch (const Error& error) {
      record_["stopped"] = model_.settings().without_key(error.what());
      record_["stopped_kind"] = error_result(error)["error"]["kind"];
    }
    if (challenge_.save) challenge_.save(record_);
    return record_;
  }

 private:
  // A kernel that runs without bubblewrap can read the config file, and print what it finds.
  Report judged(const Path& kernel) const {
    Report verdict = challenge_.judge(kernel);
    verdict.data = parse_json(model_.settings().without_key(dump_json(verdict.data)), "the judge's report");
    verdict.text = model_.settings().without_key(verdict.text);
    return verdict;
  }

  void open() {
    progress_.note("Judging the kernel to beat");
    const Report verdict = judged(challenge_.kernel);
    best_ = record_["start"] = verdict.data;
    if (!verdict.passed) throw input_error("the kernel to beat does not pass the judge:\n{}", verdict.text);
    if (benchmarks_in(best_).empty())
      throw environment_error("the kernel to beat cannot be timed here. Use a target with an NVIDIA GPU.");
    request_ = opening_request(challenge_, verdict, model_.room_bytes() * 3 / 5);
  }

  void play_round(int64_t number) {
    progress_.stage(
        fmt::format("Round {} of {}: asking {}", number, challenge_.rounds, model_.settings().name()));
    const ChatReply reply = model_.complete(
        request_, {.on_retry = [this](std::string_view why) { progress_.note(why); }, .stop = stop_});
    tokens_ += reply.tokens;
    Json round = {{"round", number},      {"outcome", nullptr},          {"message", nullptr},
                  {"standing", nullptr},  {"reply", reply.message.text}, {"source", nullptr},
                  {"evaluation", nullptr}};
    std::string details;
    const auto [outcome, message] = weigh(reply, round, details);
    round["outcome"] = outcome;
    round["message"] = message;
    if (outcome == "kept") {
      challenge_.keep(round["source"]);
      best_ = round["evaluation"];
      record_["kept_round"] = number;
    }
    record_["rounds"].push_back(std::move(round));
    record_["tokens"] = {{"input", tokens_.input}, {"output", tokens_.output}};
    if (challenge_.save) challenge_.save(record_);
    progress_.note(fmt::format("Round {}: {}", number, replace_all(outcome, "_", " ")));
    request_.messages.push_back({.role = ChatMessage::Role::kAssistant,
                                 .text = reply.message.text,
                                 .reasoning = reply.message.reasoning});
    request_.messages.push_back(
        {.text = fmt::format("{}\n\nThe best so far takes {}. Give another whole file.",
                             without_middle(outcome + ": " + message + "\n" + details, kFeedbackBytes),
                             format_microseconds(mean_over_cases(best_, "/kernel/median_us")))});
  }

  // The outcome and why. Fills in what it learns.
  std::pair<std::string, std::string> weigh(const ChatReply& reply, Json& round, std::string& details) {
    const std::optional<std::string> source = proposed_source(reply.message.text, challenge_.form);
    if (!source) {
      return {"no_code", reply.cut_short ? "the reply reached its limit of tokens before the code ended"
                                         : "the reply holds no fenced code block"};
    }
    round["source"] = *source;
    if (const auto [first, is_new] = seen_.emplace(*source, round["round"]); !is_new)
      return {"repeated", fmt::format("it is the file of round {}", first->second)};
    if (const auto lack = what_it_leans_on(*source, challenge_)) return {"not_standalone", *lack};
    const Path file = challenge_.folder / fmt::format("round_{}{}", round["round"].get<int64_t>(),
                                                      challenge_.kernel.extension().string());
    write_file(file, *source);
    Report verdict;
    try {
      verdict = judged(file);
    } catch (const Error& error) {
      return {"not_judged", model_.settings().without_key(error.what())};
    }
    round["evaluation"] = verdict.data;
    details = verdict.text;
    if (!verdict.passed)
      return {field<std::string>(verdict.data, "verdict"), verdict.data.value("message", "")};
    if (needed_a_stand_in(verdict.data) && !needed_a_stand_in(record_["start"]))
      return {"not_standalone", "it names the device \"cuda\", which this machine lacks"};
    const Json standing = round["standing"] = standing_against(best_, verdict.data);
    if (standing.is_null()) return {"untimed", "it is right, but was not timed as the best was"};
    return {standing["faster"] ? "kept" : "not_faster",
            fmt::format("it is right, and runs at {:.2f}x the speed of the best before it{}",
                        standing["ratio"].get<double>(),
                        standing["faster"] || standing["ratio"] < 1 ? "" : ", which is no clear win")};
  }

  const Challenge& challenge_;
  LanguageModel& model_;
  Progress& progress_;
  const std::stop_token& stop_;
  ChatRequest request_;
  Json best_;
  TokenCount tokens_;
  std::map<std::string, int64_t> seen_;
  Json record_ = {{"model", model_.settings().name()},
                  {"kept_round", nullptr},
                  {"stopped", nullptr},
                  {"stopped_kind", nullptr},
                  {"tokens", {{"input", 0}, {"output", 0}}},
                  {"start", nullptr},
                  {"rounds", Json::array()}};
};

}  // namespace

Json run_challenge(const Challenge& challenge, LanguageModel& model, Progress& progress,
                   const std::stop_token& stop) {
  return ChallengeRun(challenge, model, progress, stop).run();
}

Json standing_against(const Json& best, const Json& evaluation) {
  const std::vector<Json> theirs = benchmarks_in(best), ours = benchmarks_in(evaluation);
  if (ours.empty() || ours.size() != theirs.size() || best.at("device_name") != evaluation.at("device_name"))
    return nullptr;
  std::vector<double> ratios;
  bool wins = false, loses = false;
  for (size_t each = 0; each < ours.size(); ++each) {
    const Speedup speedup =
        speedup_over(theirs[each].at("kernel").at("samples_us"), ours[each].at("kernel").at("samples_us"),
                     tie_margin(evaluation.at("device") != "cpu"));
    // The two were timed apart, so the machine may have changed pace. Eager took turns with each, which
    // makes it a common yardstick: a win must show against that too.
    const bool leads_by_eager =
        ours[each].at("speedup").at("eager").at("low") > theirs[each].at("speedup").at("eager").at("high");
    wins |= !speedup.tie && speedup.ratio > 1 && leads_by_eager;
    loses |= !speedup.tie && speedup.ratio < 1;
    ratios.push_back(speedup.ratio);
  }
  return {{"ratio", geometric_mean(ratios)}, {"faster", wins && !loses}};
}

std::string challenge_table(const Json& record) {
  if (record.at("start").is_null()) return "";
  Table table;
  table.add({"Round", "Outcome", "Time", "Over the reference", ""});
  const auto add = [&](const std::string& name, const std::string& outcome, const Json& evaluation,
                       const std::string& message) {
    const bool timed = evaluation.is_object() && evaluation["passed"] && !benchmarks_in(evaluation).empty();
    table.add({name, replace_all(outcome, "_", " "),
               timed ? format_microseconds(mean_over_cases(evaluation, "/kernel/median_us")) : "",
               timed ? fmt::format("{:.2f}x", mean_over_cases(evaluation, "/speedup/eager/ratio")) : "",
               shortened(replace_all(message, "\n", " "), 90)});
  };
  add("start", record["start"].at("verdict"), record["start"], "");
  for (const Json& round : record.at("rounds"))
    add(dump_json(round["round"]), round["outcome"], round["evaluation"], round["message"]);
  return fmt::format("{}{} read {} tokens and wrote {}.\n", table.render(),
                     printable(record.at("model").get<std::string>()),
                     record["tokens"]["input"].get<int64_t>(), record["tokens"]["output"].get<int64_t>());
}

}  // namespace fusewright
