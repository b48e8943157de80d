#include <algorithm>

#include "base/text.h"
#include "commands/roofline.h"
#include "import/pt2/importer.h"
#include "passes/passes.h"
#include "profile/model_work.h"
#include "profile/report.h"
#include "profile/roofline_plot.h"
#include "support/encoding.h"

namespace fusewright {
namespace {

constexpr size_t kGroupsShown = 30;

struct PlacedModel {
  ModelWork model;
  std::vector<Roofline> rooflines;  // One for each group.
  std::vector<size_t> longest;      // Groups, by their floors.
  Roofline total;                   // Its memory and compute times are those of the groups that each bounds.
  double floor_us = 0;
  double fused_floor_us = 0;
};

PlacedModel place_model(ModelWork model, const Peaks& peaks) {
  PlacedModel placed{std::move(model)};
  double compute_us = 0;
  for (const GroupWork& group : placed.model.groups) {
    const Roofline roofline = place_on_roofline(group.work, peaks);
    placed.longest.push_back(placed.rooflines.size());
    placed.rooflines.push_back(roofline);
    placed.total.work.bytes += group.work.bytes;
    placed.total.work.flops += group.work.flops;
    (roofline.memory_bound() ? placed.total.memory_us : placed.total.compute_us) += roofline.floor_us();
    placed.floor_us += roofline.floor_us();
    compute_us += roofline.compute_us;
  }
  placed.fused_floor_us = std::max(compute_us, placed.model.least_bytes / peaks.bytes_per_second * 1e6);
  std::ranges::stable_sort(placed.longest, std::greater(),
                           [&](size_t i) { return placed.rooflines[i].floor_us(); });
  return placed;
}

std::string group_table(const PlacedModel& placed) {
  std::vector<size_t> shown(placed.longest.begin(),
                            placed.longest.begin() + std::min(kGroupsShown, placed.longest.size()));
  std::ranges::sort(shown);
  std::vector<std::vector<std::string>> rows{
      {"group", "bytes", "FLOPs", "dtype", "FLOP/byte", "bound", "floor", "layers"}};
  for (const size_t i : shown) {
    const GroupWork& group = placed.model.groups[i];
    const Roofline& roofline = placed.rooflines[i];
    rows.push_back({shortened(group.name, 44) + (group.is_library_call ? " (library)" : ""),
                    format_bytes(group.work.bytes),
                    group.flops_counted ? format_flops(group.work.flops) : "not counted",
                    std::string(name_of(group.work.math)),
                    fmt::format("{:.1f}", roofline.intensity().value_or(0)), std::string(roofline.bound()),
                    format_microseconds(roofline.floor_us()), shortened(join(group.layers, ", "), 40)});
  }
  const size_t others = placed.longest.size() - shown.size();
  return table_of_used_columns(rows) +
         (others > 0 ? fmt::format("and {} smaller groups; --json lists them\n", others) : "");
}

Json groups_json(const PlacedModel& placed) {
  Json groups = Json::array();
  for (size_t i = 0; i < placed.rooflines.size(); ++i) {
    const GroupWork& group = placed.model.groups[i];
    groups.push_back({{"name", group.name},
                      {"layers", group.layers},
                      {"place", group.place},
                      {"library_call", group.is_library_call},
                      {"flops_counted", group.flops_counted}});
    groups.back().update(roofline_json(placed.rooflines[i]));
  }
  return groups;
}

}  // namespace

Report roofline_of_program(const pt2::Program& program, const Target& target, const Peaks& peaks,
                           std::optional<double> time_us, const std::optional<Path>& plot) {
  Graph graph = pt2::import_program(program, {});
  const std::vector<Region> regions = run_passes(graph, {.target = target});
  const PlacedModel placed = place_model(count_work(graph, regions, peaks), peaks);
  const Work& work = placed.total.work;
  Report report{.data = {{"schema_version", 1},
                         {"device", peaks_json(peaks)},
                         {"bytes", work.bytes},
                         {"flops", work.flops},
                         {"intensity", placed.total.intensity().value_or(0)},
                         {"bound", placed.total.bound()},
                         {"floor_us", placed.floor_us},
                         {"fused_floor_us", placed.fused_floor_us},
                         {"time_us", time_us ? Json(*time_us) : Json()},
                         {"share", time_us ? Json(placed.floor_us / *time_us) : Json()},
                         {"warnings", Json::array()},
                         {"groups", groups_json(placed)}}};
  report.text = fmt::format("{}\nIn all: {} and {}, mostly {}-bound. The floor on {} is {}.\n",
                            group_table(placed), format_bytes(work.bytes), format_flops(work.flops),
                            placed.total.bound(), peaks.name, format_microseconds(placed.floor_us));
  if (placed.fused_floor_us < 0.9 * placed.floor_us) {
    report.text += fmt::format("If no intermediate touched memory, it would be {}.\n",
                               format_microseconds(placed.fused_floor_us));
  }
  if (time_us) {
    report.text += fmt::format("A time of {} is {} of the roofline.\n", format_microseconds(*time_us),
                               format_share(placed.floor_us / *time_us));
  }
  if (time_us && *time_us < placed.floor_us) {
    const std::string warning = fmt::format(
        "That is above the peak of {}. {}", peaks.name,
        *time_us < placed.fused_floor_us
            ? "No fusion explains it: check the timer, the precision, and whether the data stayed in a cache."
            : "More fusion, or data that stayed in a cache, could explain it.");
    report.data["warnings"].push_back(warning);
    report.text += "Warning: " + warning + "\n";
  }
  if (plot) {
    std::vector<PlotPoint> points;
    points.reserve(placed.longest.size());
    for (const size_t i : placed.longest)
      points.push_back({shortened(placed.model.groups[i].name, 30), placed.rooflines[i]});
    if (points.size() == 1) points[0].roofline.time_us = time_us;
    write_file(*plot, roofline_svg(peaks, points));
  }
  return report;
}

}  // namespace fusewright
