#include "judge/evaluation_text.h"

#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "judge/failure.h"
#include "support/encoding.h"
#include "support/table.h"

namespace fusewright {
namespace {

constexpr size_t kLongestKernelName = 70;

std::string text_at(const Json& object, const char* key) {
  const Json value = object.value(key, Json());
  return value.is_string() ? value.get<std::string>() : "";
}

// A kernel's own words reach the terminal through this.
std::string paragraph(const std::string& text, std::string_view prefix) {
  return text.empty() ? ""
                      : indent(printable(text.substr(0, text.find_last_not_of(" \n") + 1)), prefix) + "\n";
}

std::string verdict_words(const Json& holder) {
  const std::string words = replace_all(text_at(holder, "verdict"), "_", " "),
                    defense = text_at(holder, "defense");
  return defense.empty() ? words : fmt::format("{} (defense: {})", words, defense);
}

std::string number_at(const Json& object, const char* key) {
  return object[key].is_number() ? fmt::format("{:.1e}", object[key].get<double>()) : "inf";
}

std::string case_text(const Json& one) {
  std::vector<std::string> parts = {verdict_words(one)};
  if (one.contains("max_diff")) {
    parts.push_back("max_diff=" + number_at(one, "max_diff"));
    if (text_at(one, "basis").starts_with("float64")) {
      parts.push_back(fmt::format("error against {} {} (eager's {})", text_at(one, "basis"),
                                  number_at(one, "error"), number_at(one, "eager_error")));
    }
  }
  if (one.contains("tolerance")) {
    parts.push_back(fmt::format("rtol={:g}, atol={:g}", one["tolerance"]["rtol"].get<double>(),
                                one["tolerance"]["atol"].get<double>()));
  }
  std::string text = paragraph(text_at(one, "name") + ": " + join(parts, ", "), "  ");
  std::vector<std::string> lines = {text_at(one, "message")};
  for (const Json& note : one["notes"]) lines.push_back(note);
  if (one.contains("interpreted"))
    lines.push_back("Ran in Triton's interpreter, untimed: " +
                    join(one["interpreted"].get<std::vector<std::string>>(), ", "));
  if (one.contains("allclose")) {
    lines.push_back(
        fmt::format("KernelBench's own allclose rule would {} it.", one["allclose"] ? "pass" : "fail"));
  }
  if (const auto trivial = one.value("trivial_answers", std::vector<std::string>()); !trivial.empty()) {
    lines.push_back(
        fmt::format("Weak problem: on its own inputs, its own rule cannot tell the answer from {}.",
                    join(trivial, ", or ")));
  }
  if (one.value("repeats_reference", false))
    lines.emplace_back("Flagged: it runs all of the reference's own operators.");
  if (one.value("own_share", Json()).is_number()) {
    lines.push_back(
        fmt::format("{:.0f}% of its GPU time is in its own kernels.", 100 * one["own_share"].get<double>()));
  }
  for (const std::string& line : lines) text += paragraph(line, "      ");
  return text;
}

std::string speedup_text(const Json& speedup) {
  return fmt::format("{}{:.2f}x (95%: {:.2f} to {:.2f})", speedup["tie"] ? "a tie, " : "",
                     speedup["ratio"].get<double>(), speedup["low"].get<double>(),
                     speedup["high"].get<double>());
}

std::string benchmark_text(const Json& benchmark) {
  Table table;
  table.add({"", "time", "spread", "host", "peak memory", "the kernel's speed-up"});
  for (const auto& [key, title] :
       {std::pair("kernel", "kernel"), {"eager", "eager"}, {"compile", "torch.compile"}}) {
    const Json& timing = benchmark[key];
    if (timing.is_null()) continue;
    table.add({title, format_microseconds(timing["median_us"]), format_microseconds(timing["spread_us"]),
               format_microseconds(timing["host_us"]),
               timing["peak_bytes"].is_number() ? format_bytes(timing["peak_bytes"]) : "unknown",
               benchmark["speedup"].contains(key) ? speedup_text(benchmark["speedup"][key]) : ""});
  }
  const Json& roofline = benchmark["roofline"];
  std::string text = table.render();
  if (roofline["share"].is_number()) {
    text +=
        fmt::format("{:.0f}% of the roofline, whose {} floor is {}.\n", 100 * roofline["share"].get<double>(),
                    text_at(roofline, "bound"), format_microseconds(roofline["floor_us"]));
  }
  if (roofline["under_floor"])
    text += "Flagged: that is under the hardware's floor. Find out what work it skips.\n";
  return indent(text, "  ");
}

std::string profile_text(const Json& one) {
  Table table;
  const auto extents = [](const Json& three) { return replace_all(dump_json(three), ",", ", "); };
  if (one.contains("launches")) {
    table.add({"time", "grid", "block", "registers", "shared", "from", "kernel"});
    for (const Json& launch : one["launches"]) {
      table.add({format_microseconds(launch["duration_us"]), extents(launch.value("grid", Json())),
                 extents(launch.value("block", Json())), dump_json(launch.value("registers", Json())),
                 dump_json(launch.value("shared_bytes", Json())), launch["library"] ? "library" : "own",
                 shortened(text_at(launch, "name"), kLongestKernelName)});
    }
  } else {
    for (const Json& ran : one.value("operators", Json::array())) {
      table.add({format_microseconds(ran.value("duration_us", 0.0)), text_at(ran, "name")});
    }
  }
  const std::string text = table.render() + printable(text_at(one, "findings_text"));
  return indent(text.empty() ? "No PyTorch operator ran.\n" : text, "  ");
}

}  // namespace

std::string evaluation_text(const Json& report) {
  std::string text = report["passed"]                           ? "PASSED\n"
                     : report["verdict"] == verdict::kNotJudged ? "NOT JUDGED HERE\n"
                                                                : "FAILED: " + verdict_words(report) + "\n";
  const Json& cases = report["cases"];
  const auto says_why = [&](const Json& one) {
    return text_at(one, "message") == text_at(report, "message");
  };
  if (std::none_of(cases.begin(), cases.end(), says_why)) text += paragraph(text_at(report, "message"), "  ");
  for (const Json& one : cases) text += case_text(one);
  for (const Json& one : cases) {
    const std::string name = paragraph(text_at(one, "name") + ":", "");
    if (one.contains("benchmark")) text += "\nPerformance on " + name + benchmark_text(one["benchmark"]);
    if (one.contains("launches") || one.contains("operators")) {
      text += "\nRun for " + name + profile_text(one);
    }
  }
  text += "\n";
  for (const Json& note : report["notes"]) text += paragraph(note, "");
  if (const std::string precision = report.value("precision", "match"); precision != "match")
    text += fmt::format("TF32 was allowed on {}.\n", precision == "tf32" ? "both sides" : "neither side");
  const Json& isolation = report["isolation"];
  text += fmt::format("Device: {} ({}). Defenses: {}. Replay with --seed {}.\n",
                      report["device"] == "cpu" ? "CPU" : "GPU", text_at(report, "device_name"),
                      report["defenses_on"] ? "on" : "off", report["seed"].get<int64_t>());
  if (isolation["sandbox"] == "bubblewrap")
    return text + "Isolation: bubblewrap, with no network and read-only files.\n";
  return text +
         fmt::format(
             "Isolation: a process group with limits and a clean environment. Bubblewrap was not used: {}.\n",
             text_at(isolation, "why_no_bubblewrap"));
}

}  // namespace fusewright
