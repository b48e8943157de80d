#include <algorithm>

#include "base/json.h"
#include "base/text.h"
#include "profile/baseline.h"
#include "profile/report.h"
#include "support/encoding.h"
#include "support/table.h"

namespace fusewright {
namespace {

std::vector<std::string> baseline_warnings(const Baseline& baseline) {
  if (!baseline.peaks)
    return {
        "This device's peaks are not known, so there is no floor. Run `fusewright roofline --measure` once, "
        "or name a card with --hardware."};
  std::vector<std::string> warnings;
  if (!baseline.peaks_are_own) {
    warnings.push_back(
        fmt::format("Times are of {}, and floors of {}, which did not run; so no share of its peak is given.",
                    baseline.device, baseline.peaks->name));
  }
  if (!baseline.floor_us) warnings.push_back(baseline.peaks->name + " has no peak for some of these dtypes.");
  const auto is_above = [](const BaselineOperator& op) { return op.roofline && op.roofline->share() > 1; };
  if (baseline.share() > 1 || std::ranges::any_of(baseline.operators, is_above)) {
    warnings.emplace_back(
        "A share above 100% is above the peak: the data stayed in a cache, or it did less work "
        "than was counted.");
  }
  return warnings;
}

std::string baseline_advice(const Baseline& baseline) {
  if (!baseline.floor_us || *baseline.floor_us == 0) return "";
  if (*baseline.fused_floor_us < 0.8 * *baseline.floor_us) {
    return fmt::format("Fusing could lower the floor to {}: try `fusewright generate`.",
                       format_microseconds(*baseline.fused_floor_us));
  }
  const BaselineOperator* worst = nullptr;
  double most_over = 0;
  for (const BaselineOperator& op : baseline.operators) {
    const double over =
        op.roofline && op.roofline->share() ? op.total_us - op.roofline->floor_us() * op.calls : 0;
    if (over > most_over) std::tie(worst, most_over) = std::pair(&op, over);
  }
  if (!baseline.peaks_are_own) return "";
  if (most_over < 0.25 * baseline.time_us) return "No one operator has much left to give at this precision.";
  return fmt::format("The most to gain is in {}, which is {} above its floor.", worst->name,
                     format_microseconds(most_over));
}

std::string operator_label(const BaselineOperator& op) {
  if (op.name.empty()) return "(no operator)";
  const auto shape = [](const std::vector<int64_t>& extents) { return "[" + join(extents, ",") + "]"; };
  return shortened(op.name + " " + join(op.shapes, " ", shape), 58);
}

std::vector<const BaselineOperator*> longest_in_order(const Baseline& baseline, size_t top) {
  std::vector<const BaselineOperator*> shown;
  shown.reserve(baseline.operators.size());
  for (const BaselineOperator& op : baseline.operators) shown.push_back(&op);
  std::ranges::stable_sort(shown, std::greater(), &BaselineOperator::total_us);
  shown.resize(std::min(top, shown.size()));
  std::ranges::sort(shown);
  return shown;
}

}  // namespace

Json baseline_json(const Baseline& baseline) {
  const auto or_null = [](std::optional<double> value) { return value ? Json(*value) : Json(); };
  Json operators = Json::array();
  for (const BaselineOperator& op : baseline.operators) {
    Json kernels = timed_kernels_json(op.kernels);
    for (Json& kernel : kernels)
      kernel["library"] = library_of(kernel["full_name"].get<std::string>(), op.name);
    operators.push_back({{"name", op.name.empty() ? Json() : Json(op.name)},
                         {"shapes", op.shapes},
                         {"calls", op.calls},
                         {"time_us", op.total_us / op.calls},
                         {"bytes", op.work.bytes},
                         {"flops", op.work.flops},
                         {"roofline", op.roofline ? roofline_json(*op.roofline) : Json()},
                         {"kernels", kernels}});
  }
  return {{"schema_version", 1},
          {"device", baseline.device},
          {"torch", baseline.torch_version},
          {"time_us", baseline.time_us},
          {"spread_us", baseline.spread_us},
          {"host_us", baseline.host_us},
          {"hardware", baseline.peaks ? peaks_json(*baseline.peaks) : Json()},
          {"floor_us", or_null(baseline.floor_us)},
          {"fused_floor_us", or_null(baseline.fused_floor_us)},
          {"share", or_null(baseline.share())},
          {"advice", baseline_advice(baseline)},
          {"warnings", baseline_warnings(baseline)},
          {"operators", operators}};
}

std::string baseline_text(const Baseline& baseline, size_t top) {
  std::vector<std::vector<std::string>> rows{
      {"operator, kernel", "library", "grid x block", "calls", "time", "floor", "bound", "share"}};
  std::string findings;
  for (const BaselineOperator* op : longest_in_order(baseline, top)) {
    const std::optional<Roofline>& roofline = op->roofline;
    rows.push_back({operator_label(*op), "", "", std::to_string(op->calls),
                    format_microseconds(op->total_us / op->calls),
                    roofline ? format_microseconds(roofline->floor_us()) : "",
                    std::string(roofline ? roofline->bound() : ""),
                    roofline && roofline->share() ? format_share(*roofline->share()) : ""});
    for (const auto& [kernel, analysis] : op->kernels) {
      rows.push_back({"  " + kernel_label(kernel.launch.name),
                      std::string(library_of(kernel.launch.name, op->name)), launch_shape_text(kernel.launch),
                      std::to_string(kernel.launches), format_microseconds(*kernel.mean_us()), "", "", ""});
    }
    if (op->total_us >= 0.1 * baseline.time_us) findings += timed_findings_text(op->kernels);
  }
  std::string text = fmt::format("PyTorch {} on {}\n\n", baseline.torch_version, baseline.device);
  text += baseline.operators.empty() ? "No operator moved any data.\n" : table_of_used_columns(rows);
  if (baseline.operators.size() > top)
    text += fmt::format("and {} more; --top N shows them\n", baseline.operators.size() - top);
  text += fmt::format("\nThe call takes {} (spread {}).", format_microseconds(baseline.time_us),
                      format_microseconds(baseline.spread_us));
  if (baseline.floor_us) {
    text += fmt::format(
        " Its floor on {} is {}{}.", baseline.peaks->name, format_microseconds(*baseline.floor_us),
        baseline.share() ? ", so it reaches " + format_share(*baseline.share()) + " of the roofline" : "");
  }
  text += "\n";
  if (const std::string advice = baseline_advice(baseline); !advice.empty()) text += advice + "\n";
  if (!findings.empty()) text += "\n" + findings;
  for (const std::string& warning : baseline_warnings(baseline)) text += warning + "\n";
  return text;
}

}  // namespace fusewright
