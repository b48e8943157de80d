// The tables of `verify`, as text and as a page.

#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "pipeline/engine/reference.h"
#include "support/encoding.h"
#include "support/table.h"

namespace fusewright {
namespace {

constexpr size_t kLayersShownAsText = 10;

struct ReportSection {
  std::string title;
  std::vector<std::vector<std::string>> rows;  // The first names the columns.
  std::vector<double> bars;                    // For each of the others, or none.
  bool is_long = false;
};

std::string figure(const Json& object, const char* key, const char* format, double times = 1) {
  return object.contains(key) ? fmt::format(fmt::runtime(format), times * object[key].get<double>()) : "-";
}

std::string build_name(const Json& build) { return Path(build["path"].get<std::string>()).filename(); }

std::vector<std::string> score_cells(const Json& scores) {
  if (scores.contains("fault")) return {scores["name"], scores["fault"]};
  return {scores["name"], figure(scores, "mape", "{:.4f}%"), figure(scores, "mse", "{:.3e}"),
          figure(scores, "max_diff", "{:.3e}"), figure(scores, "cosine", "{:.6f}")};
}

ReportSection accuracy_section(const Json& report) {
  ReportSection section{
      fmt::format("Accuracy over {} frame{}", report["frames"].get<int>(), report["frames"] == 1 ? "" : "s"),
      {{"build", "output", "MAPE", "MSE", "max diff", "cosine", "top-1", "top-5"}}};
  for (const Json& build : report["builds"]) {
    for (const Json& scores : build["outputs"]) {
      std::vector<std::string>& row = section.rows.emplace_back(score_cells(scores));
      row.insert(row.begin(), build_name(build));
      if (!scores.contains("fault"))
        row.insert(row.end(),
                   {figure(scores, "top1", "{:.0f}%", 100), figure(scores, "top5", "{:.0f}%", 100)});
      if (scores["passed"] == false) row.emplace_back("FAILED");
    }
  }
  return section;
}

ReportSection benchmark_section(const Json& report) {
  ReportSection section{"Benchmark, in ms", {{"build", "min", "mean", "p50", "p95", "p99", "max", "on"}}};
  const auto add = [&](const Json& owner, const std::string& name, const char* place) {
    if (!owner.contains("benchmark")) return;
    std::vector<std::string>& row = section.rows.emplace_back(1, name);
    for (const char* key : {"min_ms", "mean_ms", "p50_ms", "p95_ms", "p99_ms", "max_ms"})
      row.push_back(figure(owner["benchmark"], key, "{:.3f}"));
    row.push_back(owner[place]);
    section.bars.push_back(owner["benchmark"]["p50_ms"]);
  };
  add(report["host"], "host PyTorch", "name");
  for (const Json& build : report["builds"]) add(build, build_name(build), "hardware");
  return section;
}

std::vector<ReportSection> report_sections(const Json& report) {
  std::vector<ReportSection> sections = {accuracy_section(report)};
  for (const Json& build : report["builds"]) {
    const Json& first = build["first_divergence"];
    ReportSection& taps = sections.emplace_back();
    taps.title = fmt::format(
        "Taps of {}: {}", build_name(build),
        first.is_null() ? "none diverges" : "the first to diverge is " + first.get<std::string>());
    taps.rows = {{"tap", "MAPE", "MSE", "max diff", "cosine"}};
    for (const Json& scores : build["taps"]) {
      taps.rows.push_back(score_cells(scores));
      taps.bars.push_back(std::min(scores.value("relative_error", 1.0), 1.0));
    }
  }
  sections.push_back(benchmark_section(report));
  for (const Json& build : report["builds"]) {
    std::vector<Json> layers = build.value("layers", Json::array());
    std::ranges::stable_sort(layers, std::greater(),
                             [](const Json& layer) { return layer["share"].get<double>(); });
    ReportSection profile{"Profile of " + build_name(build), {{"share", "mean ms", "layer"}}, {}, true};
    for (const Json& layer : layers) {
      profile.rows.push_back(
          {figure(layer, "share", "{:.1f}%", 100), figure(layer, "mean_ms", "{:.4f}"), layer["layer"]});
      profile.bars.push_back(layer["share"]);
    }
    sections.push_back(std::move(profile));
  }
  std::erase_if(sections, [](const ReportSection& section) { return section.rows.size() < 2; });
  return sections;
}

std::string verdict_line(const Json& report) {
  const std::string caveat =
      report["origin_checked"] == true
          ? ""
          : "The reference is not from `prepare`, so its model and inputs were not checked. ";
  if (report["passed"] == false) return caveat + "Failed.";
  return caveat + (report["max_mape"].is_null()
                       ? "Give --max-mape to set a gate."
                       : "Passed: every MAPE is within " + figure(report, "max_mape", "{:g}%."));
}

std::string as_html(std::string_view text) {
  return replace_all(replace_all(text, "&", "&amp;"), "<", "&lt;");
}

}  // namespace

std::string verification_text(const Json& report) {
  std::string text;
  for (const ReportSection& section : report_sections(report)) {
    const size_t shown =
        section.is_long ? std::min(section.rows.size(), kLayersShownAsText + 1) : section.rows.size();
    Table table;
    for (size_t row = 0; row < shown; ++row) table.add(section.rows[row]);
    text += printable(section.title) + "\n" + indent(table.render(), "  ");
    text += shown < section.rows.size()
                ? fmt::format("  and {} more in --json and --html\n\n", section.rows.size() - shown)
                : "\n";
  }
  return text + verdict_line(report) + "\n";
}

std::string verification_page(const Json& report) {
  std::string page =
      fmt::format(R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Fusewright verify</title>
<style>
:root {{ color-scheme: light dark; font: 14px system-ui, sans-serif; }}
body {{ margin: 2em; }} th, td {{ padding: 2px 10px; text-align: left; font-variant-numeric: tabular-nums; }}
th {{ border-bottom: 1px solid gray; }} .bar {{ height: 12px; background: #3b82c4; }}
</style>
<h1>{}</h1><p>{}</p>
)",
                  as_html(report["reference"].get<std::string>()), as_html(verdict_line(report)));
  for (const ReportSection& section : report_sections(report)) {
    page += fmt::format("<h2>{}</h2>\n<table>\n", as_html(section.title));
    const double longest = section.bars.empty() ? 1 : std::max(std::ranges::max(section.bars), 1e-300);
    for (size_t row = 0; row < section.rows.size(); ++row) {
      page += "<tr>" + join(section.rows[row], "", [&](const std::string& cell) {
                return (row == 0 ? "<th>" : "<td>") + as_html(cell);
              });
      if (row > 0 && !section.bars.empty())
        page += fmt::format(R"(<td><div class="bar" style="width: {:.0f}px"></div>)",
                            240 * section.bars[row - 1] / longest);
      page += "\n";
    }
    page += "</table>\n";
  }
  return page + "</html>\n";
}

}  // namespace fusewright
