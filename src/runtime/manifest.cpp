#include "runtime/manifest.h"

#include <algorithm>
#include <fstream>
#include <map>

#include "base/checksum.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "driver/hardware.h"

namespace fusewright {
namespace {

Error damaged_engine(std::string_view origin, std::string_view file) {
  return input_error("{} is damaged: {} does not match its checksum. Copy or compile it again.", origin,
                     file);
}

Json with_keys_in_order(Json value) {
  if (value.is_structured()) {
    for (Json& item : value) item = with_keys_in_order(std::move(item));
  }
  return value.is_object() ? Json(value.get<std::map<std::string, Json>>()) : value;
}

std::string checksum_of_content(const Json& manifest) {
  return checksum(dump_json(with_keys_in_order(manifest)));
}

}  // namespace

std::string sealed_manifest(Json manifest) {
  manifest = parse_json(dump_json(manifest), kManifestFile);
  const std::string sum = checksum_of_content(manifest);
  manifest["checksum"] = sum;
  return dump_json(manifest, 2) + "\n";
}

Json parse_manifest(std::string_view text, std::string_view origin) {
  Json manifest = parse_json(text, fmt::format("the manifest of {}", origin));
  if (!manifest.is_object() || manifest["format"] != kEngineFormat ||
      !manifest["version"].is_number_integer())
    throw input_error("{} is not a Fusewright engine", origin);
  if (manifest["version"] > kEngineVersion) {
    throw input_error(
        "{} is in version {} of the engine format, and this Fusewright reads up to {}. Upgrade.", origin,
        dump_json(manifest["version"]), kEngineVersion);
  }
  const Json sum = manifest["checksum"];
  manifest.erase("checksum");
  if (sum != checksum_of_content(manifest)) throw damaged_engine(origin, kManifestFile);
  if (!manifest["files"].is_object()) throw input_error("the manifest of {} lists no files", origin);
  for (const auto& [name, expected] : manifest["files"].items()) {
    if (!expected.is_string()) throw damaged_engine(origin, name);
    if (name.starts_with('/') || std::ranges::count(split(name, '/'), "..") > 0)
      throw input_error("{} names a file outside its own folder", origin);
  }
  return manifest;
}

void check_engine_file(const Json& manifest, const std::string& name, const std::string& found_checksum,
                       std::string_view origin) {
  if (manifest.at("files").value(name, "") != found_checksum) throw damaged_engine(origin, name);
}

std::vector<std::string> cpu_features() {
  static constexpr std::string_view kFamilies[] = {"sse", "ssse", "avx",  "amx",   "fma",    "f16c",
                                                   "bmi", "abm",  "gfni", "movbe", "popcnt", "asimd",
                                                   "sve", "fphp", "bf16", "i8mm"};
  std::ifstream info("/proc/cpuinfo");
  std::string line;
  while (std::getline(info, line) && !line.starts_with("flags") && !line.starts_with("Features")) continue;
  std::vector<std::string> features = split(line, ' ');
  std::erase_if(features, [](const std::string& feature) {
    return std::ranges::none_of(kFamilies, [&](std::string_view name) { return feature.starts_with(name); });
  });
  return features;
}

void check_engine_hardware(const Json& manifest, int gpu) {
  const Json& needs = manifest.at("hardware");
  const auto refusal = [&](const std::string& cause) {
    return environment_error("this engine was built for {}, but {}. Compile the model for this machine.",
                             manifest.at("arch_spec").get<std::string>(), cause);
  };
  const std::string processor = cpu_facts().architecture;
  if (needs.at("processor") != processor) throw refusal("this processor is " + processor);
  const std::vector<std::string> features = cpu_features();
  for (const Json& feature : needs.at("cpu_features")) {
    if (std::ranges::count(features, feature.get<std::string>()) == 0)
      throw refusal("this CPU lacks " + feature.get<std::string>());
  }
  const int capability = needs.at("capability");
  if (capability == 0) return;
  std::string why_none = fmt::format("there is no GPU {}", gpu);
  const std::vector<GpuFacts> gpus = gpu_facts(&why_none);
  if (gpu < 0 || gpu >= std::ssize(gpus)) throw refusal(why_none);
  if (gpus[gpu].capability != capability)
    throw refusal(fmt::format("{} is sm_{}", gpus[gpu].name, gpus[gpu].capability));
}

}  // namespace fusewright
