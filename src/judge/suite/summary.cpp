#include "judge/suite/summary.h"

#include <algorithm>
#include <map>

#include "base/json.h"
#include "base/text.h"
#include "judge/statistics.h"
#include "support/table.h"

namespace fusewright {
namespace {

constexpr const char* kBaselines[] = {"eager", "compile", "faster"};
constexpr double kThresholds[] = {0.5, 1, 1.5, 2, 5};

// Null unless the kernel was right and timed. Where torch.compile fails, its user runs eager.
Json speedup_in(const Json& entry, const char* baseline) {
  if (entry["passed"] == false || !entry["speedup"].is_object()) return {};
  return entry["speedup"][entry["speedup"][baseline].is_null() ? "eager" : baseline];
}

Json group_summary(const std::string& name, const Json& entries) {
  const auto right =
      std::count_if(entries.begin(), entries.end(), [](const Json& one) { return one["passed"] == true; });
  const auto count = static_cast<double>(std::max<size_t>(entries.size(), 1));
  Json summary = {{"class", name},
                  {"problems", entries.size()},
                  {"right", right},
                  {"share_right", static_cast<double>(right) / count}};
  for (const char* baseline : kBaselines) {
    std::vector<double> all, of_right;
    for (const Json& entry : entries) {
      const Json speedup = speedup_in(entry, baseline);
      all.push_back(speedup.is_null() ? 1 : speedup["ratio"].get<double>());
      if (!speedup.is_null()) of_right.push_back(all.back());
    }
    summary["geomean"][baseline] = of_right.empty() ? Json() : Json(geometric_mean(all));
    summary["geomean_of_right"][baseline] = of_right.empty() ? Json() : Json(geometric_mean(of_right));
    for (const double p : kThresholds)
      summary["fast_p"][baseline][fmt::format("{:g}", p)] = fast_p(entries, baseline, p);
  }
  return summary;
}

std::string times_text(const Json& ratio) {
  return ratio.is_number() ? fmt::format("{:.2f}x", ratio.get<double>()) : "-";
}
std::string percent_text(const Json& share) { return fmt::format("{:.0f}%", 100 * share.get<double>()); }

std::string problems_table(const Json& entries, bool set_apart) {
  Table table;
  table.add({"problem", "verdict", "kernel", "eager", "compile", "over faster", ""});
  for (const Json& entry : entries) {
    const auto trivial = entry["trivial_answers"].get<std::vector<std::string>>();
    if (trivial.empty() == set_apart) continue;
    const auto time = [&](const char* key) {
      return entry[key].is_number() ? format_microseconds(entry[key]) : "-";
    };
    const bool timed = entry["speedup"].is_object();
    std::vector<std::string> remarks = entry["flags"];
    if (set_apart) remarks.push_back("accepts " + join(trivial, ", "));
    if (entry["message"].is_string()) {
      const std::string message = entry["message"];
      const bool ends_with_cause = message.starts_with(" ") || entry["verdict"] != "wrong";
      remarks.push_back(std::string(trim(ends_with_cause ? last_lines(message, 1) : split(message, '\n')[0]))
                            .substr(0, 90));
    }
    table.add({entry["id"], replace_all(entry["verdict"].get<std::string>(), "_", " "), time("kernel_us"),
               time("eager_us"), time("compile_us"),
               !timed ? "-"
                      : times_text(entry["speedup"]["faster"]["ratio"]) +
                            (entry["speedup"]["faster"]["tie"] ? " (tie)" : ""),
               join(remarks, "; ")});
  }
  return table.render();
}

}  // namespace

Json suite_entry(const std::string& id, const Json& evaluation) {
  const Json cases = evaluation.value("cases", Json::array());
  const Json first = cases.empty() ? Json::object() : cases[0];
  const Json benchmark = first.value("benchmark", Json::object());
  const auto median = [&](const char* key) {
    return benchmark.value(key, Json()).is_object() ? benchmark[key]["median_us"] : Json();
  };
  Json flags = Json::array();
  if (first.value("repeats_reference", false)) flags.push_back("runs the reference's operators");
  if (benchmark.contains("roofline") && benchmark["roofline"]["under_floor"])
    flags.push_back("under the hardware's floor");
  return {{"id", id},
          {"class", split(id, '/')[0] + " " + evaluation.value("class", "unknown")},
          {"verdict", evaluation.at("verdict")},
          {"passed", evaluation["verdict"] == "passed"},
          {"defense", evaluation.value("defense", Json())},
          {"message", evaluation.value("message", Json())},
          {"seed", evaluation.value("seed", Json())},
          {"allclose", first.value("allclose", false)},
          {"trivial_answers", evaluation.value("trivial_answers", Json::array())},
          {"flags", flags},
          {"kernel_us", median("kernel")},
          {"eager_us", median("eager")},
          {"compile_us", median("compile")},
          {"speedup", benchmark.value("speedup", Json())}};
}

double fast_p(const Json& entries, const char* baseline, double p) {
  double fast = 0;
  for (const Json& entry : entries) {
    const Json speedup = speedup_in(entry, baseline);
    if (speedup.is_null()) continue;
    const double ratio = speedup["ratio"];
    fast += (speedup["tie"] ? std::min(ratio, 1.0) : ratio) > p ? 1 : 0;
  }
  return entries.empty() ? 0 : fast / static_cast<double>(entries.size());
}

Json discriminating(const Json& entries) {
  Json kept = Json::array();
  for (const Json& entry : entries) {
    if (entry["trivial_answers"].empty()) kept.push_back(entry);
  }
  return kept;
}

Json summarise_suite(const Json& entries) {
  const Json counted = discriminating(entries);
  std::map<std::string, Json> by_class;
  for (const Json& entry : counted) by_class[entry["class"]].push_back(entry);
  Json summary = {
      {"classes", Json::array()}, {"all", group_summary("all", counted)}, {"set_apart", Json::array()}};
  for (const auto& [name, members] : by_class) summary["classes"].push_back(group_summary(name, members));
  for (const Json& entry : entries) {
    if (!entry["trivial_answers"].empty()) summary["set_apart"].push_back(entry["id"]);
  }
  return summary;
}

std::string suite_table(const Json& report) {
  std::string text = problems_table(report["problems"], false);
  if (!report["set_apart"].empty()) {
    text += "\nSet apart, since a trivial answer passes on their own inputs:\n" +
            problems_table(report["problems"], true);
  }
  Table table;
  table.add({"class", "right", "fast_1", "fast_2", "over eager", "over compile", "over faster",
             "(right ones only)"});
  Json groups = report["classes"];
  groups.push_back(report["all"]);
  for (const Json& group : groups) {
    table.add({group["class"],
               fmt::format("{} of {} ({})", group["right"].get<int>(), group["problems"].get<int>(),
                           percent_text(group["share_right"])),
               percent_text(group["fast_p"]["eager"]["1"]), percent_text(group["fast_p"]["eager"]["2"]),
               times_text(group["geomean"]["eager"]), times_text(group["geomean"]["compile"]),
               times_text(group["geomean"]["faster"]), times_text(group["geomean_of_right"]["faster"])});
  }
  return fmt::format(
      "{}\n{}\nOn {}. fast_p is over eager. In the geometric means a failure counts as 1.00x.\n", text,
      table.render(), report["device_name"].get<std::string>());
}

}  // namespace fusewright
