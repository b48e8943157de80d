#include "jobs/worker_info.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "driver/hardware.h"
#include "jobs/fields.h"
#include "support/settings.h"

namespace fusewright {
namespace {

std::string checked_label(std::string text, std::string_view what) {
  if (text.size() > 200 || std::ranges::any_of(text, [](unsigned char c) { return c < ' ' || c == 0x7F; })) {
    throw input_error("{} must be at most 200 characters, with no control character", what);
  }
  return text;
}

std::string label_field(const Json& json, const std::string& key) {
  return checked_label(field<std::string>(json, key, ""), key);
}

Tags tags_field(const Json& json) {
  const Json& given = object_field(json, "tags");
  if (given.size() > 32) throw input_error("at most 32 tags are allowed, not {}", given.size());
  Tags tags;
  for (const auto& item : given.items())
    tags[checked_label(item.key(), "a tag")] = label_field(given, item.key());
  return tags;
}

// " nvidia a100 sxm4 " for "NVIDIA A100-SXM4".
std::string spaced_words(std::string_view name) {
  std::string words = " ";
  for (const unsigned char c : to_lower(name) + " ") {
    if (std::isalnum(c) != 0) {
      words += static_cast<char>(c);
    } else if (words.back() != ' ') {
      words += ' ';
    }
  }
  return words;
}

// "sm_90a" is code for an sm_90, and "x86_64" fits "x86_64-avx2".
// `compile` also spells sm_90 as "cuda-sm90-x86_64", and x86_64 as "cpu-x86_64".
bool arch_fits(const std::string& wanted, const std::string& actual) {
  if (wanted.starts_with("cuda-sm")) return arch_fits("sm_" + split(wanted.substr(7) + "-", '-')[0], actual);
  if (wanted.starts_with("cpu-")) return arch_fits(wanted.substr(4), actual);
  if (wanted == "cpu") return !actual.starts_with("sm_");
  return wanted == actual || wanted == actual + "a" || actual.starts_with(wanted + "-");
}

}  // namespace

WorkerInfo WorkerInfo::from_json(const Json& json) {
  return {label_field(json, "name"), label_field(json, "gpu_name"), label_field(json, "arch_spec"),
          tags_field(json)};
}

Json WorkerInfo::to_json() const {
  return {{"name", name}, {"gpu_name", gpu_name}, {"arch_spec", arch_spec}, {"tags", tags}};
}

std::string WorkerInfo::describe() const {
  std::string text = fmt::format("{} ({}, {}", name, gpu_name, arch_spec);
  for (const auto& [key, value] : tags) {
    if (!is_own_tag(key)) text += fmt::format(", {}={}", key, value);
  }
  return text + ")";
}

Needs Needs::from_json(const Json& json) {
  return {label_field(json, "gpu_name"), label_field(json, "arch_spec"), tags_field(json)};
}

Json Needs::to_json() const { return {{"gpu_name", gpu_name}, {"arch_spec", arch_spec}, {"tags", tags}}; }

std::string Needs::describe() const {
  std::vector<std::string> parts;
  if (!gpu_name.empty()) parts.push_back(fmt::format("GPU name '{}'", gpu_name));
  if (!arch_spec.empty()) parts.push_back(fmt::format("arch spec '{}'", arch_spec));
  for (const auto& [key, value] : tags) parts.push_back(key + "=" + value);
  return parts.empty() ? "this job" : join(parts, " and ");
}

bool Needs::met_by(const WorkerInfo& worker) const {
  return (gpu_name.empty() ||
          spaced_words(worker.gpu_name).find(spaced_words(gpu_name)) != std::string::npos) &&
         (arch_spec.empty() || arch_fits(to_lower(arch_spec), worker.arch_spec)) &&
         std::ranges::includes(worker.tags, tags);
}

bool Needs::met_by_any(const std::vector<WorkerInfo>& workers) const {
  return std::ranges::any_of(workers, [&](const WorkerInfo& worker) { return met_by(worker); });
}

std::vector<WorkerInfo> workers_from_json(const Json& array) {
  std::vector<WorkerInfo> workers;
  for (const Json& worker : array) workers.push_back(WorkerInfo::from_json(worker));
  return workers;
}

std::string explain_no_match(const Needs& needs, const std::vector<WorkerInfo>& workers) {
  constexpr size_t kShown = 20;
  std::string text = fmt::format("no worker matches {}. ", needs.describe());
  if (workers.empty()) return text + "None is connected: start one with `fusewright worker`.";
  text += "These are there:";
  for (size_t i = 0; i < std::min(workers.size(), kShown); ++i) text += "\n  " + workers[i].describe();
  return workers.size() > kShown ? fmt::format("{}\n  and {} more", text, workers.size() - kShown) : text;
}

Tags parse_tags(const std::vector<std::string>& pairs) {
  Tags tags;
  for (const std::string& pair : pairs) {
    const size_t equals = checked_label(pair, "a tag").find('=');
    if (equals == 0 || equals == std::string::npos)
      throw input_error("--tag takes KEY=VALUE, not '{}'", pair);
    tags[pair.substr(0, equals)] = pair.substr(equals + 1);
  }
  return tags;
}

std::string host_name() {
  char name[256] = {};
  ::gethostname(name, sizeof name - 1);
  return name;
}

std::vector<WorkerInfo> detect_workers() {
  std::vector<WorkerInfo> workers;
  for (const GpuFacts& gpu : gpu_facts()) {
    workers.push_back(
        {.name = fmt::format("{}:{}", host_name(), gpu.ordinal),
         .gpu_name = gpu.name,
         .arch_spec = fmt::format("sm_{}", gpu.capability),
         .tags = {{kDeviceTag, "gpu"}, {kModelTag, gpu.name}, {kGpuIdTag, std::to_string(gpu.ordinal)}}});
  }
  if (!workers.empty()) return workers;
  const CpuFacts cpu = cpu_facts();
  return {{.name = host_name(),
           .gpu_name = "CPU",
           .arch_spec = cpu.architecture + "-" + cpu.vector_set,
           .tags = {{kDeviceTag, "cpu"}, {kModelTag, cpu.name}}}};
}

std::map<std::string, std::string> device_environment(const WorkerInfo& worker) {
  const auto ordinal = worker.tags.find(kGpuIdTag);
  if (ordinal == worker.tags.end()) return {};
  // Ordinals count within the GPUs that this process was itself left.
  const std::optional<std::string> visible = environment_variable("CUDA_VISIBLE_DEVICES");
  return {{"CUDA_VISIBLE_DEVICES",
           visible ? split(*visible, ',').at(std::stoi(ordinal->second)) : ordinal->second}};
}

}  // namespace fusewright
