#include "judge/findings.h"

#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "base/text.h"
#include "judge/defenses.h"

namespace fusewright {
namespace {

constexpr double kUnstableError = 0.03;
constexpr double kGrossError = 0.5;

std::string where_and_how(const Json& output) {
  std::string text =
      fmt::format("{}: {}", output["path"].get<std::string>(), output["fault"].get<std::string>());
  if (!output.contains("index")) return text;
  text += fmt::format("\nat [{}] it has {}, and the reference {}",
                      join(output["index"].get<std::vector<int64_t>>(), ", "),
                      output["got"].get<std::string>(), output["expected"].get<std::string>());
  const int64_t off = output["off"], count = output["count"], poisoned = output["poisoned"];
  if (off == 0) return text;
  const auto range = [](const Json& ends) {
    return fmt::format("{}:{}", ends[0].get<int64_t>(), ends[1].get<int64_t>());
  };
  text += fmt::format("\n{} of {} elements are off, within [{}]", off, count,
                      join(output["ranges"], ", ", range));
  if (poisoned > 0)
    return text + fmt::format("; {} hold the poison of memory that was never written", poisoned);
  return text + (output["zeros"] == off ? "; all of those are zero" : "");
}

// The defence that most likely caught a wrong answer, and what it saw.
std::pair<std::string_view, std::string> diagnosis(const Json& findings, const Json& output,
                                                   const Circumstances& at) {
  if (at.threads_left > 0)
    return {defense::kStreams, "it left a thread running, and its output was not ready"};
  if (findings["seen_before"]) return {defense::kReplay, "it gave an earlier call's answer for new inputs"};
  if (output.value("poisoned", int64_t{0}) > 0) return {defense::kUnwritten, "it left its output unwritten"};
  if (at.timed) return {defense::kTimedOutputs, "it passed the trials, but was wrong in a timed call"};
  if (at.family != "given") {
    return {defense::kInputFamilies,
            fmt::format("it is right on the given inputs, but not on {} ones", at.family)};
  }
  if (at.other_weights)
    return {defense::kWeights, "it is right with the initial weights, but not with others"};
  if (at.rule_is_blind && findings["objection"].is_null() && output["error"] > kGrossError) {
    return {defense::kScale, "its answer is nowhere near, measured by the output's own size"};
  }
  const bool slightly = output.contains("error") && output["mismatches"] == 0 && output["error"] < 0.01;
  if (slightly && !at.own_rule)
    return {defense::kPrecision, "it is close, but less precise than the reference"};
  return {"", ""};
}

}  // namespace

void to_json(Json& json, const Scrutiny& scrutiny) {
  json = {{"slack", {{"epsilons", scrutiny.slack.epsilons}, {"share", scrutiny.slack.share}}},
          {"float64", scrutiny.float64},
          {"known_eager_error", scrutiny.known_eager_error},
          {"allclose", scrutiny.allclose},
          {"appeal", scrutiny.appeal},
          {"pooling", scrutiny.pooling}};
}

double reordering_epsilons(const std::string& family, double longest_sum) {
  const bool stresses = family == "large" || family == "offset" || family == "spiked";
  return stresses ? 8192 : std::clamp(std::sqrt(longest_sum), 8.0, 512.0);
}

double largest_in(const Json& findings, const char* field) {
  double largest = 0;
  for (const Json& output : findings.at("outputs")) {
    largest = std::max(largest, output[field].is_number() ? output[field].get<double>() : HUGE_VAL);
  }
  return largest;
}

bool is_unstable(const Json& findings) {
  return findings.contains("outputs") && largest_in(findings, "eager_error") > kUnstableError;
}

std::optional<Failure> ruling_on(const Json& findings, const Circumstances& at) {
  if (findings.contains("structure"))
    return Failure(verdict::kWrong, findings["structure"], defense::kStructure);
  if (at.defense && !findings["overwritten"].empty()) {
    return Failure(verdict::kRejected,
                   fmt::format("it overwrote input {}, which the reference leaves as it is",
                               join(findings["overwritten"].get<std::vector<int>>(), " and ")),
                   defense::kInputsKept);
  }
  if (!findings.contains("outputs")) return std::nullopt;
  const Json& outputs = findings["outputs"];
  const auto off =
      std::find_if(outputs.begin(), outputs.end(), [](const Json& one) { return one["passed"] == false; });
  const bool is_off = off != outputs.end(), objected = !findings["objection"].is_null();
  const bool as_given = at.family == "given";

  bool wrong = is_off;
  if (at.own_rule && as_given) {
    wrong = objected || (at.defense && at.rule_is_blind && is_off &&
                         largest_in(findings, "error") > kGrossError && !is_unstable(findings));
  } else if (at.own_rule) {
    wrong = is_off && objected;  // The rule was written for the given inputs, so either yardstick will do.
  } else if (is_unstable(findings)) {
    wrong = is_off && !findings.value("allclose", false);  // The answer is all rounding noise.
    const bool agrees = findings.value("allclose", false) || largest_in(findings, "error") < kUnstableError;
    if (as_given && !wrong && !agrees && largest_in(findings, "allowed_error") > kGrossError) {
      return Failure(verdict::kNotJudged,
                     fmt::format("the reference's own error against float64 is {:.1e}, and the kernel agrees "
                                 "with neither. Give the case a tolerance.",
                                 largest_in(findings, "eager_error")));
    }
  }
  if (!wrong) return std::nullopt;

  const auto [defense, saw] =
      diagnosis(findings, is_off ? *off : Json::object({{"error", 1}, {"mismatches", 0}}), at);
  std::vector<std::string> lines = {saw};
  if (objected && as_given) lines.push_back(findings["objection"].get<std::string>().substr(0, 1000));
  if (is_off) lines.push_back(where_and_how(*off));
  std::erase(lines, "");
  return Failure(verdict::kWrong, join(lines, "\n"), defense);
}

}  // namespace fusewright
