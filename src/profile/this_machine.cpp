#include "profile/this_machine.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/checksum.h"
#include "base/json.h"
#include "measure/instruments.h"
#include "profile/roofline.h"
#include "toolchain/cache.h"

namespace fusewright {
namespace {

constexpr int kMeasuredPeaksVersion = 1;
// A product's size is doubled until it takes this long.
constexpr double kLongEnoughUs = 10'000;
constexpr int64_t kLargestSide = 8192;

Path measured_peaks_file(const LocalDevice& device) {
  const int units = device.gpu ? device.gpu->multiprocessors : 0;
  return writable_cache_folder("peaks") /
         (checksum(fmt::format("{} {} {}", kMeasuredPeaksVersion, device.name, units)) + ".json");
}

std::optional<Peaks> remembered_peaks(const LocalDevice& device) {
  const Path file = measured_peaks_file(device);
  if (!std::filesystem::exists(file)) return std::nullopt;
  try {
    const Json saved = Json::parse(read_file(file));
    Peaks peaks{.name = saved.at("name"),
                .bytes_per_second = saved.at("bytes_per_second"),
                .source = saved.at("source")};
    for (const auto& [math, rate] : saved.at("flops_per_second").items())
      peaks.flops_per_second[math_named(math)] = rate;
    return peaks;
  } catch (const std::exception&) {
    return std::nullopt;  // It is only a cache.
  }
}

std::optional<double> best_product_rate(Math math, const LocalDevice& device, PythonHost& host) {
  std::optional<double> best;
  for (int64_t side = device.gpu ? 2048 : 256; side <= kLargestSide; side *= 2) {
    const Json time =
        host.call("peaks.product_us", {{"math", name_of(math)}, {"side", side}, {"gpu", device.ordinal()}});
    if (time.is_null()) break;
    best = std::max(best.value_or(0), 2.0 * side * side * side / time.get<double>() * 1e6);
    if (time > kLongEnoughUs) break;
  }
  return best;
}

}  // namespace

Json LocalDevice::ordinal() const { return gpu ? Json(gpu->ordinal) : Json(); }

LocalDevice local_cpu() {
  const CpuFacts cpu = cpu_facts();
  return {.name = fmt::format("{} ({} cores)", cpu.name, cpu.cores)};
}

LocalDevice local_device(std::optional<int64_t> gpu_id) {
  if (!gpu_id && gpu_facts().empty()) return local_cpu();
  const GpuFacts gpu = gpu_with_ordinal(gpu_id.value_or(0));
  return {gpu, gpu.name};
}

std::optional<Peaks> known_peaks(const LocalDevice& device) {
  std::optional<Peaks> peaks = device.gpu ? find_gpu(device.name, device.gpu->multiprocessors) : std::nullopt;
  return peaks ? peaks : remembered_peaks(device);
}

Peaks measure_peaks(const LocalDevice& device, PythonHost& host, Progress& progress) {
  progress.stage("Measuring the peaks of " + device.name);
  const int64_t bytes =
      device.gpu ? std::min(int64_t{2} << 30, device.gpu->memory_bytes / 8) >> 20 << 20 : int64_t{512} << 20;
  const Json times = host.call("peaks.transfer_us", {{"byte_count", bytes}, {"gpu", device.ordinal()}});
  Peaks peaks{
      .name = device.name,
      .bytes_per_second =
          1e6 * bytes * std::max(2 / times.at("copy").get<double>(), 1 / times.at("read").get<double>()),
      .source = "measured on this machine"};
  for (const Math math : kAllMath) {
    progress.advance(static_cast<int>(math), std::size(kAllMath));
    if (!device.gpu && (math == Math::kTF32 || math == Math::kF8)) continue;
    if (const auto rate = best_product_rate(math, device, host)) peaks.flops_per_second[math] = *rate;
  }
  write_file(measured_peaks_file(device), dump_json(peaks_json(peaks)));
  return peaks;
}

}  // namespace fusewright
