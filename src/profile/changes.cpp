#include "profile/changes.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/json.h"
#include "base/text.h"
#include "profile/report.h"
#include "support/encoding.h"
#include "support/table.h"

namespace fusewright {
namespace {

// All launches of one name. The one that took longest speaks for them.
struct NamedKernel {
  const ProfiledKernel* longest;
  int64_t launches = 0;
  double total_us = 0;
  bool paired = false;
};

std::vector<NamedKernel> kernels_by_name(const Profile& profile) {
  std::vector<NamedKernel> named;
  std::map<std::string_view, size_t> index;
  for (const ProfiledKernel& kernel : profile.kernels) {
    const auto [entry, is_new] = index.try_emplace(kernel.launch.name, named.size());
    if (is_new) named.push_back({&kernel});
    NamedKernel& same = named[entry->second];
    same.launches += kernel.launches;
    same.total_us += kernel.total_us.value_or(0);
    if (kernel.total_us > same.longest->total_us) same.longest = &kernel;
  }
  return named;
}

std::vector<FigureChange> moved_figures(const ProfiledKernel& old_kernel, const KernelAnalysis& before,
                                        const ProfiledKernel& new_kernel, const KernelAnalysis& after) {
  std::vector<FigureChange> moved;
  const auto count = [&](std::string name, int64_t from, int64_t to) {
    if (from != to) moved.push_back({std::move(name), static_cast<double>(from), static_cast<double>(to)});
  };
  const auto share = [&](const std::string& name, std::optional<double> from, std::optional<double> to) {
    if (from && to && std::abs(*to - *from) >= 0.05) moved.push_back({name + " %", *from * 100, *to * 100});
  };
  const LaunchFacts &from = old_kernel.launch, &to = new_kernel.launch;
  if (from.blocks() > 0 && to.blocks() > 0) count("blocks", from.blocks(), to.blocks());
  if (from.registers > 0 && to.registers > 0) {
    count("threads", from.threads_per_block(), to.threads_per_block());
    count("registers", from.registers, to.registers);
    // A table rounds sizes to tens of bytes.
    if (std::abs(from.shared_bytes - to.shared_bytes) > 10)
      count("shared bytes", from.shared_bytes, to.shared_bytes);
    count("local bytes", from.local_bytes, to.local_bytes);
  }
  share("compute", before.throughput.compute, after.throughput.compute);
  share("memory", before.throughput.memory, after.throughput.memory);
  share("DRAM", before.throughput.dram, after.throughput.dram);
  share("tensor cores", before.throughput.tensor, after.throughput.tensor);
  if (before.occupancy && after.occupancy) {
    share("occupancy", before.occupancy->achieved.value_or(before.occupancy->theoretical),
          after.occupancy->achieved.value_or(after.occupancy->theoretical));
  }
  if (!before.stalls.empty() && !after.stalls.empty()) {
    const auto now = std::ranges::find(after.stalls, before.stalls[0].reason, &Stall::reason);
    share("stall " + before.stalls[0].reason, before.stalls[0].share,
          now == after.stalls.end() ? 0 : now->share);
  }
  return moved;
}

std::vector<std::string> findings_only_in(const KernelAnalysis& one, const KernelAnalysis& other) {
  std::vector<std::string> ids;
  for (const Finding& finding : one.findings) {
    if (std::ranges::count(other.findings, finding.id, &Finding::id) == 0) ids.push_back(finding.id);
  }
  return ids;
}

KernelChange change_of(NamedKernel* before, NamedKernel* after) {
  KernelChange change;
  const auto describe = [](NamedKernel* kernel, std::string& name, int64_t& launches,
                           std::optional<double>& us) {
    if (kernel == nullptr) return;
    kernel->paired = true;
    name = short_kernel_name(kernel->longest->launch.name);
    launches = kernel->launches;
    if (kernel->total_us > 0) us = kernel->total_us / static_cast<double>(launches);
  };
  describe(before, change.name_before, change.launches_before, change.us_before);
  describe(after, change.name_after, change.launches_after, change.us_after);
  if (before == nullptr || after == nullptr) return change;
  const KernelAnalysis old_analysis = analyse_kernel(*before->longest),
                       new_analysis = analyse_kernel(*after->longest);
  change.figures = moved_figures(*before->longest, old_analysis, *after->longest, new_analysis);
  change.findings_gone = findings_only_in(old_analysis, new_analysis);
  change.findings_new = findings_only_in(new_analysis, old_analysis);
  return change;
}

double kernel_time_us(const Profile& profile) {
  double total = 0;
  for (const ProfiledKernel& kernel : profile.kernels) total += kernel.total_us.value_or(0);
  return total;
}

std::string speed_change(std::optional<double> before, std::optional<double> after) {
  if (!(before > 0 && after > 0)) return "";
  const double ratio = std::max(*before / *after, *after / *before);
  return ratio < 1.02 ? "the same" : fmt::format("{:.2f}x {}", ratio, *after < *before ? "faster" : "slower");
}

std::string change_details(const KernelChange& change) {
  std::vector<std::string> parts;
  if (change.name_before.empty() || change.name_after.empty())
    return change.name_after.empty() ? "gone" : "new";
  if (change.name_before != change.name_after) parts.push_back("was " + kernel_label(change.name_before));
  if (!change.findings_gone.empty()) parts.push_back("mended: " + join(change.findings_gone, ", "));
  if (!change.findings_new.empty()) parts.push_back("new: " + join(change.findings_new, ", "));
  if (change.launches_before != change.launches_after) {
    parts.push_back(fmt::format("calls {} -> {}", change.launches_before, change.launches_after));
  }
  for (const FigureChange& figure : change.figures) {
    parts.push_back(fmt::format("{} {:.0f} -> {:.0f}", figure.name, figure.before, figure.after));
  }
  return join(parts, "; ");
}

}  // namespace

std::vector<KernelChange> changes_between(const Profile& before, const Profile& after) {
  std::vector<NamedKernel> old_kernels = kernels_by_name(before), new_kernels = kernels_by_name(after);
  std::vector<KernelChange> changes;
  const auto pair_by = [&](const auto& key) {
    std::multimap<std::string, NamedKernel*> waiting;
    for (NamedKernel& kernel : old_kernels) {
      if (!kernel.paired) waiting.emplace(key(kernel.longest->launch.name), &kernel);
    }
    for (NamedKernel& kernel : new_kernels) {
      const auto [match, end] = waiting.equal_range(key(kernel.longest->launch.name));
      if (kernel.paired || match == end) continue;
      changes.push_back(change_of(match->second, &kernel));
      waiting.erase(match);
    }
  };
  pair_by([](const std::string& name) { return name; });
  pair_by(short_kernel_name);
  if (old_kernels.size() == new_kernels.size())
    pair_by([](const std::string& /*name*/) { return std::string(); });
  for (NamedKernel& kernel : old_kernels) {
    if (!kernel.paired) changes.push_back(change_of(&kernel, nullptr));
  }
  for (NamedKernel& kernel : new_kernels) {
    if (!kernel.paired) changes.push_back(change_of(nullptr, &kernel));
  }
  std::ranges::stable_sort(changes, std::greater(), [](const KernelChange& change) {
    return std::abs(change.us_after.value_or(0) * change.launches_after -
                    change.us_before.value_or(0) * change.launches_before);
  });
  return changes;
}

Json changes_json(const Profile& before, const Profile& after) {
  const auto side = [](const std::string& name, int64_t launches, std::optional<double> us) {
    return launches == 0 ? Json()
                         : Json{{"name", name}, {"launches", launches}, {"time_us", us ? Json(*us) : Json()}};
  };
  Json kernels = Json::array();
  for (const KernelChange& change : changes_between(before, after)) {
    Json figures = Json::array();
    for (const FigureChange& figure : change.figures) {
      figures.push_back({{"name", figure.name}, {"before", figure.before}, {"after", figure.after}});
    }
    kernels.push_back(
        {{"before", side(change.name_before, change.launches_before, change.us_before)},
         {"after", side(change.name_after, change.launches_after, change.us_after)},
         {"speedup",
          change.us_before && change.us_after ? Json(*change.us_before / *change.us_after) : Json()},
         {"figures", figures},
         {"findings_gone", change.findings_gone},
         {"findings_new", change.findings_new}});
  }
  return {{"kernel_us_before", kernel_time_us(before)},
          {"kernel_us_after", kernel_time_us(after)},
          {"warnings", profile_warnings(before)},
          {"kernels", kernels}};
}

std::string changes_text(const Profile& before, const Profile& after, size_t top) {
  const auto time = [](std::optional<double> us) { return us > 0 ? format_microseconds(*us) : "-"; };
  Table table;
  table.add({"kernel", "before", "after", "change"});
  const std::vector<KernelChange> changes = changes_between(before, after);
  for (const KernelChange& change : std::span(changes.data(), std::min(top, changes.size()))) {
    table.add({kernel_label(change.name_after.empty() ? change.name_before : change.name_after),
               time(change.us_before), time(change.us_after), speed_change(change.us_before, change.us_after),
               change_details(change)});
  }
  const auto total = [&](const std::string& name, double from, double to) {
    table.add({name, time(from), time(to), speed_change(from, to), ""});
  };
  total("all kernels", kernel_time_us(before), kernel_time_us(after));
  if (before.timeline && after.timeline)
    total("with gaps and copies", before.timeline->span_us, after.timeline->span_us);
  std::string text = table.render();
  if (!before.kernels.empty() && !after.kernels.empty()) {
    const std::string &from = before.kernels[0].device.name, &to = after.kernels[0].device.name;
    if (!from.empty() && !to.empty() && from != to)
      text += fmt::format("\nThe runs are of different GPUs: {}, then {}.\n", from, to);
  }
  for (const auto& [profile, which] : {std::pair(&before, "earlier"), std::pair(&after, "later")}) {
    for (const std::string& warning : profile_warnings(*profile))
      text += fmt::format("\nOf the {} run: {}\n", which, warning);
  }
  return printable(text);
}

}  // namespace fusewright
