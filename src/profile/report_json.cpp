#include "base/json.h"
#include "profile/ncu_metrics.h"
#include "profile/report.h"

namespace fusewright {
namespace {

Json number_or_null(std::optional<double> value) { return value ? Json(*value) : Json(); }

Json throughput_json(const Throughput& busy) {
  return {{"compute", number_or_null(busy.compute)},
          {"memory", number_or_null(busy.memory)},
          {"dram", number_or_null(busy.dram)},
          {"l1", number_or_null(busy.l1)},
          {"l2", number_or_null(busy.l2)},
          {"tensor", number_or_null(busy.tensor)},
          {"dram_bytes_per_second", number_or_null(busy.dram_bytes_per_second)},
          {"l1_hit_rate", number_or_null(busy.l1_hit_rate)},
          {"l2_hit_rate", number_or_null(busy.l2_hit_rate)}};
}

Json timeline_json(const Timeline& timeline) {
  Json json{{"span_us", timeline.span_us},       {"busy_us", timeline.busy_us},
            {"short_gaps", timeline.short_gaps}, {"short_gaps_us", timeline.short_gaps_us},
            {"longest_gaps", Json::array()},     {"copies", Json::array()}};
  for (const Gap& gap : timeline.longest_gaps) {
    json["longest_gaps"].push_back({{"start_us", gap.start_us},
                                    {"length_us", gap.length_us},
                                    {"after", short_kernel_name(gap.after)},
                                    {"before", short_kernel_name(gap.before)}});
  }
  for (const CopyTotal& copy : timeline.copies) {
    json["copies"].push_back({{"kind", copy.kind},
                              {"pageable", copy.pageable},
                              {"count", copy.count},
                              {"bytes", copy.bytes},
                              {"total_us", copy.total_us}});
  }
  return json;
}

}  // namespace

Json findings_json(const std::vector<Finding>& findings) {
  Json json = Json::array();
  for (const Finding& finding : findings) {
    json.push_back({{"id", finding.id},
                    {"estimated_gain", finding.gain},
                    {"metric", finding.metric},
                    {"value", finding.value},
                    {"evidence", finding.evidence},
                    {"fix", finding.fix}});
  }
  return json;
}

Json kernel_json(const ProfiledKernel& kernel, const KernelAnalysis& analysis) {
  const LaunchFacts& launch = kernel.launch;
  Json json = Json::object();
  json["name"] = short_kernel_name(launch.name);
  json["full_name"] = launch.name;
  json["device"] = kernel.device.name;
  json["launches"] = kernel.launches;
  json["time_us"] = number_or_null(kernel.mean_us());
  json["total_us"] = number_or_null(kernel.total_us);
  json["grid"] = launch.blocks() > 0 ? Json(launch.grid) : Json();
  json["block"] = launch.threads_per_block() > 0 ? Json(launch.block) : Json();
  json["registers"] = launch.registers > 0 ? Json(launch.registers) : Json();
  json["shared_bytes"] = launch.shared_bytes;
  json["throughput"] = throughput_json(analysis.throughput);
  json["occupancy"] = nullptr;
  if (const auto& occupancy = analysis.occupancy) {
    json["occupancy"] = {{"theoretical", occupancy->theoretical},
                         {"achieved", number_or_null(occupancy->achieved)},
                         {"limiter", name_of(occupancy->limiter)},
                         {"blocks_per_multiprocessor", occupancy->blocks_per_multiprocessor}};
  }
  json["stalls"] = Json::array();
  for (const Stall& stall : analysis.stalls)
    json["stalls"].push_back({{"reason", stall.reason}, {"share", stall.share}});
  json["bound"] = analysis.bound.empty() ? Json() : Json(analysis.bound);
  json["advice"] = analysis.advice.empty() ? Json() : Json(analysis.advice);
  json["findings"] = findings_json(analysis.findings);
  // The names are unique, so the object's own linear search for each is skipped.
  const auto& metrics = kernel.metrics.all();
  json["metrics"] = Json::object_t(metrics.begin(), metrics.end());
  return json;
}

Json profile_json(const Profile& profile) {
  Json json{{"schema_version", 1},
            {"format", profile.format},
            {"complete", !profile.damage},
            {"warnings", profile_warnings(profile)}};
  json["missing_sections"] = Json::array();
  if (profile.from_nsight_compute()) {
    for (const MissingSection& missing : missing_sections(profile))
      json["missing_sections"].push_back(missing.section);
  }
  json["timeline"] = profile.timeline ? timeline_json(*profile.timeline) : Json();
  json["findings"] = findings_json(timeline_findings(profile));
  Json& kernels = json["kernels"] = Json::array();
  for (const ProfiledKernel& kernel : profile.kernels)
    kernels.push_back(kernel_json(kernel, analyse_kernel(kernel)));
  return json;
}

}  // namespace fusewright
