// `ncu --csv` has two layouts: the details page has a row for each metric, and the raw page a column.
#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "profile/ncu_metrics.h"
#include "profile/read/csv.h"
#include "profile/read/readers.h"

namespace fusewright {
namespace {

bool is_metric_name(std::string_view text) {
  return text.find('_') != std::string_view::npos && text.find(' ') == std::string_view::npos;
}

// The whole numbers in "(32, 8, 1)" or "9.0".
std::vector<double> digit_runs(std::string_view text) {
  std::vector<double> runs;
  bool inside = false;
  for (const char c : text) {
    const bool is_digit = c >= '0' && c <= '9';
    if (is_digit && !inside) runs.push_back(0);
    if (is_digit) runs.back() = runs.back() * 10 + (c - '0');
    inside = is_digit;
  }
  return runs;
}

ProfiledKernel kernel_of_row(const CsvReader& csv) {
  const auto shape = [&](std::string_view heading) {
    const std::vector<double> runs = digit_runs(csv.text(csv.column({heading})));
    return runs.size() == 3 ? checked_shape(runs[0], runs[1], runs[2]) : std::array<int64_t, 3>{};
  };
  ProfiledKernel kernel{.launch = {.name = std::string(csv.text(csv.column({"kernelname"}))),
                                   .grid = shape("gridsize"),
                                   .block = shape("blocksize")}};
  std::vector<double> version = digit_runs(csv.text(csv.column({"cc"})));
  version.resize(2);
  kernel.device.capability = checked_count(10 * version[0] + version[1], 999);
  return kernel;
}

void read_raw_page(CsvReader& csv, const MetricFilter& wanted, Profile& profile) {
  std::vector<int> columns;
  std::vector<std::string> names;
  for (int i = 0; i < csv.headings().size(); ++i) {
    const std::string lower = to_lower(csv.headings()[i]);
    const std::string& metric = is_analysed_metric(lower) ? lower : csv.headings()[i];
    if (!is_metric_name(metric) || !wanted(metric)) continue;
    columns.push_back(i);
    names.push_back(metric);
  }
  csv.learn_number_style(columns);
  const int name = csv.column({"kernelname"});
  std::vector<double> scales;
  while (csv.next()) {
    if (csv.text(name).empty()) {
      scales.clear();
      for (const int column : columns) scales.push_back(unit_scale(csv.text(column)));
      continue;
    }
    if (scales.size() != columns.size()) {
      throw input_error(
          "line {}: the row of units under the header is missing, so the figures cannot be read", csv.line());
    }
    ProfiledKernel& kernel = profile.kernels.emplace_back(kernel_of_row(csv));
    for (size_t i = 0; i < columns.size(); ++i) {
      const std::string& metric = names[i];
      if (metric == ncu::kDeviceName) {
        kernel.device.name = csv.text(columns[i]);
      } else if (const auto value =
                     is_analysed_metric(metric) ? csv.number(columns[i]) : csv.number_if_any(columns[i])) {
        kernel.metrics.set(metric, *value * scales[i]);
      }
    }
  }
}

// The details page shows these counters only in the words of ncu's own rules, and only when they are not 0:
// "... a total of 96 excessive sectors (75% of the total 128 sectors)".
void read_excess_from_rule(std::string_view rule, std::string_view description, Metrics& metrics) {
  const bool global = rule == "UncoalescedGlobalAccess";
  if (!global && rule != "UncoalescedSharedAccess") return;
  const std::vector<double> figures = digit_runs(description);
  if (figures.size() < 3) return;
  metrics.set(global ? ncu::kExcessSectors : ncu::kExcessWavefronts, figures[0]);
  metrics.set(global ? ncu::kGlobalSectors : ncu::kSharedWavefronts, figures[2]);
}

void read_details_page(CsvReader& csv, const MetricFilter& wanted, Profile& profile) {
  const int id = csv.column({"id"}), name = csv.column({"kernelname"}), group = csv.column({"bodyitemlabel"}),
            label = csv.column({"metricname"}), unit = csv.column({"metricunit"}),
            value = csv.column({"metricvalue", "average"}), rule = csv.column({"rulename"}),
            description = csv.column({"ruledescription"}), invocations = csv.column({"invocations"});
  if (value < 0 || unit < 0)
    throw input_error("its header lacks the column Metric {}", value < 0 ? "Value" : "Unit");
  csv.learn_number_style({value});
  // A spreadsheet may have sorted the rows, so a launch's rows need not be together.
  std::unordered_map<std::string, size_t> kernel_index;
  bool has_rules = false;
  while (csv.next()) {
    if (csv.text(name).empty()) continue;
    const std::string key = fmt::format("{} {} {}", csv.text(id), csv.text(name),
                                        id < 0 ? csv.text(csv.column({"gridsize"})) : "");
    const auto [entry, is_new] = kernel_index.try_emplace(key, profile.kernels.size());
    if (is_new) profile.kernels.push_back(kernel_of_row(csv));
    ProfiledKernel& kernel = profile.kernels[entry->second];
    if (is_new) kernel.launches = std::max<int64_t>(1, checked_count(csv.number(invocations).value_or(1)));
    has_rules = has_rules || !csv.text(rule).empty();
    read_excess_from_rule(csv.text(rule), csv.text(description), kernel.metrics);
    const std::optional<std::string> metric =
        is_metric_name(csv.text(label)) ? std::string(csv.text(label))
                                        : metric_with_label(csv.text(label), csv.text(unit), csv.text(group));
    if (!metric || !wanted(*metric)) continue;
    if (*metric == ncu::kDeviceName) {
      kernel.device.name = csv.text(value);
    } else if (const auto number =
                   is_analysed_metric(*metric) ? csv.number(value) : csv.number_if_any(value)) {
      kernel.metrics.set(*metric, *number * unit_scale(csv.text(unit)));
    }
  }
  for (ProfiledKernel& kernel : profile.kernels) {
    if (has_rules && kernel.metrics.find(ncu::kBranches)) kernel.metrics.add(ncu::kExcessSectors, 0);
  }
}

}  // namespace

std::optional<Profile> read_ncu_csv(std::string_view text, const MetricFilter& wanted) {
  std::optional<CsvReader> csv = CsvReader::open(text, [](const CsvReader& header) {
    const auto is_counter = [](const std::string& heading) {
      return heading.find("__") != std::string::npos;
    };
    return header.column({"kernelname"}) >= 0 &&
           (header.column({"metricname"}) >= 0 || std::ranges::any_of(header.headings(), is_counter));
  });
  if (!csv) return std::nullopt;
  Profile profile{.format = "ncu-csv"};
  (csv->column({"metricname"}) >= 0 ? read_details_page : read_raw_page)(*csv, wanted, profile);
  if (csv->truncated()) profile.damage = fmt::format("it is truncated in line {}", csv->line());
  if (profile.kernels.empty()) {
    throw input_error("{}. Collect it again:\n  {}",
                      profile.damage.value_or("it has a header but no kernels"), kFullNcuCommand);
  }
  for (ProfiledKernel& kernel : profile.kernels) {
    fill_from_ncu_metrics(kernel);
    if (kernel.total_us) *kernel.total_us *= static_cast<double>(kernel.launches);
  }
  return profile;
}

}  // namespace fusewright
