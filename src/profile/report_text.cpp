#include <algorithm>
#include <cmath>
#include <span>

#include "base/text.h"
#include "profile/amd_metrics.h"
#include "profile/ncu_metrics.h"
#include "profile/report.h"
#include "profile/roofline.h"
#include "support/encoding.h"
#include "support/table.h"

namespace fusewright {
namespace {

// Launches that would read alike: the same facts and the same findings.
struct KernelGroup {
  const ProfiledKernel* kernel;
  KernelAnalysis analysis;
  int64_t launches = 0;
  double total_us = 0;
};

std::vector<KernelGroup> groups_by_time(const Profile& profile) {
  std::vector<KernelGroup> groups;
  std::map<std::pair<LaunchFacts, std::string>, size_t> index;
  for (const ProfiledKernel& kernel : profile.kernels) {
    KernelAnalysis analysis = analyse_kernel(kernel);
    const std::string ids = join(analysis.findings, " ", [](const Finding& finding) { return finding.id; });
    const auto [entry, is_new] = index.try_emplace({kernel.launch, ids}, groups.size());
    if (is_new) groups.push_back({&kernel, std::move(analysis)});
    groups[entry->second].launches += kernel.launches;
    groups[entry->second].total_us += kernel.total_us.value_or(0);
  }
  std::ranges::stable_sort(groups, std::greater(), &KernelGroup::total_us);
  return groups;
}

std::string whole_percent(std::optional<double> share) {
  return share ? fmt::format("{:.0f}%", *share * 100) : "";
}

std::string occupancy_text(const std::optional<Occupancy>& occupancy) {
  if (!occupancy) return "";
  return fmt::format("{}{}{}", occupancy->achieved ? whole_percent(occupancy->achieved) + " of " : "",
                     whole_percent(occupancy->theoretical),
                     occupancy->theoretical < 1 ? fmt::format(" ({})", name_of(occupancy->limiter)) : "");
}

std::string kernel_table(const std::vector<KernelGroup>& groups, size_t top) {
  double total_us = 0;
  for (const KernelGroup& group : groups) total_us += group.total_us;
  const bool repeated =
      std::ranges::any_of(groups, [](const KernelGroup& group) { return group.launches > 1; });
  std::vector<std::vector<std::string>> rows{{"kernel", "calls", "time", "share", "grid x block", "regs",
                                              "shared", "compute", "memory", "occupancy"}};
  for (size_t i = 0; i < std::min(top, groups.size()); ++i) {
    const auto& [kernel, analysis, launches, group_us] = groups[i];
    const LaunchFacts& launch = kernel->launch;
    rows.push_back({kernel_label(launch.name), repeated ? std::to_string(launches) : "",
                    group_us > 0 ? format_microseconds(group_us / launches) : "",
                    group_us > 0 && groups.size() > 1 ? whole_percent(group_us / total_us) : "",
                    launch_shape_text(launch), launch.registers > 0 ? std::to_string(launch.registers) : "",
                    launch.shared_bytes > 0 ? format_bytes(launch.shared_bytes) : "",
                    whole_percent(analysis.throughput.compute), whole_percent(analysis.throughput.memory),
                    occupancy_text(analysis.occupancy)});
  }
  return table_of_used_columns(rows) +
         (groups.size() > top ? fmt::format("and {} more; --top N shows them\n", groups.size() - top) : "");
}

std::string kernel_details(const KernelGroup& group) {
  const KernelAnalysis& analysis = group.analysis;
  const Throughput& busy = analysis.throughput;
  std::vector<std::string> facts;
  if (!analysis.bound.empty()) facts.push_back(analysis.bound + "-bound");
  if (busy.dram_bytes_per_second) facts.push_back("DRAM " + format_bandwidth(*busy.dram_bytes_per_second));
  if (busy.tensor > 0.01) facts.push_back("tensor cores " + whole_percent(busy.tensor));
  if (!analysis.stalls.empty()) {
    const std::span largest(analysis.stalls.data(), std::min<size_t>(3, analysis.stalls.size()));
    facts.push_back("stalls: " + join(largest, ", ", [](const Stall& stall) {
                      return stall.reason + " " + whole_percent(stall.share);
                    }));
  }
  if (const Metrics& counts = group.kernel->metrics; counts.find(amd::kInstructions)) {
    facts.push_back(fmt::format("{} instructions: {} global, {} LDS, {} scratch, {} matrix",
                                counts.or_zero(amd::kInstructions), counts.or_zero(amd::kGlobalAccesses),
                                counts.or_zero(amd::kLdsAccesses), counts.or_zero(amd::kScratchAccesses),
                                counts.or_zero(amd::kMatrixInstructions)));
  }
  if (facts.empty() && analysis.findings.empty()) return "";
  std::string text = fmt::format("\n{}: {}\n", kernel_label(group.kernel->launch.name),
                                 facts.empty() ? launch_shape_text(group.kernel->launch) : join(facts, "; "));
  return text + (analysis.findings.empty() ? fmt::format("  No findings.{}{}\n",
                                                         analysis.advice.empty() ? "" : " ", analysis.advice)
                                           : findings_text(analysis.findings));
}

std::string timeline_text(const Profile& profile) {
  const Timeline& timeline = *profile.timeline;
  std::string text =
      fmt::format("\nThe GPU was busy for {} of {} ({}).\n", format_microseconds(timeline.busy_us),
                  format_microseconds(timeline.span_us),
                  whole_percent(timeline.span_us > 0 ? timeline.busy_us / timeline.span_us : 1));
  text += findings_text(timeline_findings(profile));
  Table gaps, copies;
  gaps.add({"longest gaps", "at", "after", "before"});
  for (const Gap& gap : timeline.longest_gaps) {
    gaps.add({format_microseconds(gap.length_us), format_microseconds(gap.start_us), kernel_label(gap.after),
              kernel_label(gap.before)});
  }
  copies.add({"copies", "count", "size", "time", "rate"});
  for (const CopyTotal& copy : timeline.copies) {
    const bool sized = copy.bytes > 0 && copy.total_us > 0;
    copies.add({copy.kind + (copy.pageable ? " (pageable)" : ""), std::to_string(copy.count),
                sized ? format_bytes(copy.bytes) : "-", format_microseconds(copy.total_us),
                sized ? format_bandwidth(copy.bytes / copy.total_us * 1e6) : "-"});
  }
  if (!timeline.longest_gaps.empty()) text += "\n" + gaps.render();
  return timeline.copies.empty() ? text : text + "\n" + copies.render();
}

// PyTorch runs most operators through a few kernels, whose template arguments say which operator it is.
std::string_view functor_in(std::string_view arguments) {
  while (!arguments.empty()) {
    const std::string_view word = arguments.substr(0, arguments.find_first_of("<>():, "));
    arguments.remove_prefix(std::min(word.size() + 1, arguments.size()));
    const bool wraps = word.starts_with("gpu_") || word == "BinaryFunctor" || word.ends_with("UnaryFunctor");
    for (const std::string_view mark : {"unctor", "Ops", "kernel", "Kernel", "launch_", "_cuda"}) {
      if (!wraps && word.find(mark) != std::string_view::npos) return word;
    }
  }
  return {};
}

std::string dimensions_text(const std::array<int64_t, 3>& shape) {
  const size_t rank = shape[2] > 1 ? 3 : shape[1] > 1 ? 2 : 1;
  return fmt::format("{}{}{}", rank > 1 ? "(" : "", join(std::span(shape.data(), rank), ","),
                     rank > 1 ? ")" : "");
}

}  // namespace

std::string table_of_used_columns(const std::vector<std::vector<std::string>>& rows) {
  std::vector<bool> used(rows[0].size());
  for (size_t row = 1; row < rows.size(); ++row) {
    for (size_t i = 0; i < used.size(); ++i) used[i] = used[i] || !rows[row][i].empty();
  }
  Table table;
  for (const auto& row : rows) {
    std::vector<std::string> cells;
    for (size_t i = 0; i < used.size(); ++i) {
      if (used[i]) cells.push_back(row[i]);
    }
    table.add(std::move(cells));
  }
  return table.render();
}

std::string kernel_label(std::string_view name) {
  const std::string outer = short_kernel_name(name);
  const bool is_generic = outer.ends_with("elementwise_kernel") || outer == "reduce_kernel";
  const std::string_view functor = is_generic ? functor_in(name.substr(name.find(outer) + outer.size())) : "";
  return shortened(functor.empty() ? outer : fmt::format("{}<{}>", outer, functor), 56);
}

std::string launch_shape_text(const LaunchFacts& launch) {
  if (launch.threads_per_block() == 0) return "";
  return fmt::format("{} x {}", launch.blocks() > 0 ? dimensions_text(launch.grid) : "?",
                     dimensions_text(launch.block));
}

std::string findings_text(const std::vector<Finding>& findings) {
  std::string text;
  for (size_t i = 0; i < findings.size(); ++i) {
    const Finding& finding = findings[i];
    text += fmt::format("  {}. {}, about {} of the time: {}\n     {} = {:.10g}\n     {}\n", i + 1, finding.id,
                        whole_percent(finding.gain), finding.evidence, finding.metric,
                        std::round(finding.value * 100) / 100, finding.fix);
  }
  return text;
}

std::vector<std::string> profile_warnings(const Profile& profile) {
  std::vector<std::string> warnings = profile.notes;
  if (profile.damage) {
    warnings.push_back(fmt::format(
        "Only the start of the file was read, because {}. Whatever came after that is missing.{}",
        *profile.damage,
        profile.from_nsight_compute() ? fmt::format(" Collect it again:\n  {}", kFullNcuCommand) : ""));
  }
  const std::vector<MissingSection> missing =
      profile.from_nsight_compute() ? missing_sections(profile) : std::vector<MissingSection>();
  if (!missing.empty()) {
    warnings.push_back(fmt::format(
        "The file lacks metrics of these sections, so some findings may be missing:\n{}\nCollect them "
        "with:\n  {}{}",
        join(missing, "\n",
             [](const MissingSection& one) { return fmt::format("  {} ({})", one.section, one.needed_for); }),
        kFullNcuCommand,
        profile.format == "ncu-csv" ? "\nand analyse that report, or all of it as a table:\n  ncu --import "
                                      "REPORT.ncu-rep --csv --page raw"
                                    : ""));
  }
  const auto lacks_device = [](const ProfiledKernel& kernel) {
    return kernel.launch.blocks() > 0 && kernel.device.multiprocessors == 0;
  };
  if (std::ranges::any_of(profile.kernels, lacks_device)) {
    warnings.emplace_back(
        "The file does not describe the GPU, so grids were not checked. Name it with --gpu.");
  }
  return warnings;
}

std::string profile_text(const Profile& profile, size_t top) {
  const std::vector<KernelGroup> groups = groups_by_time(profile);
  std::string text;
  if (!groups.empty()) {
    if (const std::string& device = groups[0].kernel->device.name; !device.empty())
      text += "On " + device + "\n\n";
    text += kernel_table(groups, top);
  }
  for (size_t i = 0; i < std::min(top, groups.size()); ++i) text += kernel_details(groups[i]);
  if (profile.timeline) text += timeline_text(profile);
  for (const std::string& warning : profile_warnings(profile)) text += "\n" + warning + "\n";
  return printable(text);
}

}  // namespace fusewright
