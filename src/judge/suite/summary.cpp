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
constexpr const char* kWithCudnnBenchmark = "with_cudnn_benchmark";
constexpr double kThresholds[] = {0.5, 1, 1.5, 2, 5};

// Null unless the kernel was right and timed. Where torch.compile fails, its user runs eager.
Json speedup_in(const Json& entry, const char* baseline) {
  if (entry["passed"] == false || !entry["speedup"].is_object()) return {};
  const Json speedup = entry["speedup"].value(baseline, Json());
  return speedup.is_null() && baseline == std::string_view("compile") ? entry["speedup"]["eager"] : speedup;
}

// Null if no kernel was right and timed.
Json mean_speedup(const Json& entries, const char* baseline, bool counts_failures = true) {
  std::vector<double> ratios;
  for (const Json& entry : entries) {
    if (const Json speedup = speedup_in(entry, baseline); !speedup.is_null())
      ratios.push_back(speedup["ratio"]);
  }
  if (ratios.empty()) return {};
  if (counts_failures) ratios.resize(entries.size(), 1);
  return geometric_mean(ratios);
}

Json mean_own_share(const Json& entries) {
  double total = 0, count = 0;
  for (const Json& entry : entries) {
    if (entry["passed"] == false || entry["own_share"].is_null()) continue;
    total += entry["own_share"].get<double>();
    ++count;
  }
  return count > 0 ? Json(total / count) : Json();
}

// A generated module's kernels are known by name. Another's are those that no library seems to have launched.
Json own_share_of(const Json& first_case, const Json& generated) {
  if (generated.is_null()) return first_case.value("own_share", Json());
  if (generated["library_calls"] == 0) return 1.0;
  double own_us = 0, all_us = 0;
  for (const Json& launch : first_case.value("/benchmark/kernel/activities"_json_pointer, Json::array())) {
    const double us = launch.at("duration_us");
    all_us += us;
    if (std::count(generated["kernels"].begin(), generated["kernels"].end(), launch.at("name")) > 0)
      own_us += us;
  }
  return all_us > 0 ? Json(own_us / all_us) : Json();
}

Json group_summary(const std::string& name, const Json& entries) {
  const auto right =
      std::count_if(entries.begin(), entries.end(), [](const Json& one) { return one["passed"] == true; });
  const auto count = static_cast<double>(std::max<size_t>(entries.size(), 1));
  Json summary = {{"class", name},
                  {"problems", entries.size()},
                  {"right", right},
                  {"share_right", static_cast<double>(right) / count}};
  Json whole = Json::array();
  std::copy_if(entries.begin(), entries.end(), std::back_inserter(whole),
               [](const Json& entry) { return entry["collapsed"] == false; });
  summary["collapsed"] = entries.size() - whole.size();
  summary["own_share"] = mean_own_share(entries);
  for (const char* baseline : kBaselines) {
    summary["geomean"][baseline] = mean_speedup(entries, baseline);
    summary["geomean_of_right"][baseline] = mean_speedup(entries, baseline, false);
    summary["geomean_without_collapsed"][baseline] = mean_speedup(whole, baseline);
    for (const double p : kThresholds)
      summary["fast_p"][baseline][fmt::format("{:g}", p)] = fast_p(entries, baseline, p);
  }
  summary["geomean"][kWithCudnnBenchmark] = mean_speedup(entries, kWithCudnnBenchmark);
  summary["geomean_without_collapsed"][kWithCudnnBenchmark] = mean_speedup(whole, kWithCudnnBenchmark);
  return summary;
}

std::string times_text(const Json& ratio) {
  return ratio.is_number() ? fmt::format("{:.2f}x", ratio.get<double>()) : "-";
}
std::string percent_text(const Json& share) {
  return share.is_number() ? fmt::format("{:.0f}%", 100 * share.get<double>()) : "-";
}

std::string problems_table(const Json& entries, bool set_apart) {
  Table table;
  table.add({"problem", "verdict", "kernel", "eager", "compile", "over faster", "own kernels", ""});
  for (const Json& entry : entries) {
    const auto trivial = entry["trivial_answers"].get<std::vector<std::string>>();
    if (trivial.empty() == set_apart) continue;
    const auto time = [&](const char* key) {
      return entry[key].is_number() ? format_microseconds(entry[key]) : "-";
    };
    const bool timed = entry["speedup"].is_object();
    std::vector<std::string> remarks = entry["flags"];
    if (entry["collapsed"]) remarks.emplace_back("collapsed by algebra");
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
               percent_text(entry["own_share"]), join(remarks, "; ")});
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
  const Json generated = evaluation.value("generated", Json());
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
          {"cudnn_benchmark_us", median("cudnn_benchmark")},
          {"own_share", own_share_of(first, generated)},
          {"collapsed", generated.is_object() && generated["collapsed"] == true},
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
  const Json& all = report["all"];
  const auto add_row = [&](std::vector<std::string> cells, std::string not_collapsed, std::string searched) {
    if (all["collapsed"] > 0) cells.push_back(std::move(not_collapsed));
    if (all["geomean"][kWithCudnnBenchmark].is_number()) cells.push_back(std::move(searched));
    table.add(std::move(cells));
  };
  add_row({"class", "right", "own kernels", "fast_1", "fast_2", "over eager", "over compile", "over faster",
           "(right ones only)"},
          "(without collapsed)", "(with cudnn.benchmark)");
  Json groups = report["classes"];
  groups.push_back(all);
  for (const Json& group : groups) {
    add_row({group["class"],
             fmt::format("{} of {} ({})", group["right"].get<int>(), group["problems"].get<int>(),
                         percent_text(group["share_right"])),
             percent_text(group["own_share"]), percent_text(group["fast_p"]["eager"]["1"]),
             percent_text(group["fast_p"]["eager"]["2"]), times_text(group["geomean"]["eager"]),
             times_text(group["geomean"]["compile"]), times_text(group["geomean"]["faster"]),
             times_text(group["geomean_of_right"]["faster"])},
            times_text(group["geomean_without_collapsed"]["faster"]),
            times_text(group["geomean"][kWithCudnnBenchmark]));
  }
  return fmt::format(
      "{}\n{}\nOn {}. fast_p is over eager. In the geometric means a failure counts as 1.00x.\n", text,
      table.render(), report["device_name"].get<std::string>());
}

}  // namespace fusewright
