#include "profile/roofline.h"

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

namespace fusewright {

std::optional<double> Roofline::intensity() const {
  return work.bytes > 0 ? std::optional(work.flops / work.bytes) : std::nullopt;
}

std::optional<double> Roofline::share() const {
  return time_us && *time_us > 0 ? std::optional(floor_us() / *time_us) : std::nullopt;
}

Roofline place_on_roofline(const Work& work, const Peaks& peaks, std::optional<double> time_us) {
  Roofline roofline{.work = work, .memory_us = work.bytes / peaks.bytes_per_second * 1e6, .time_us = time_us};
  if (const auto rate = peaks.flops_per_second.find(work.math); rate != peaks.flops_per_second.end()) {
    roofline.compute_us = work.flops / rate->second * 1e6;
    roofline.ridge = rate->second / peaks.bytes_per_second;
  } else if (work.flops > 0) {
    throw input_error(
        "{} has no peak for {}; it has {}", peaks.name, name_of(work.math),
        join(peaks.flops_per_second, ", ", [](const auto& kind) { return name_of(kind.first); }));
  }
  return roofline;
}

std::optional<std::string> above_peak_warning(const Roofline& roofline, const Peaks& peaks) {
  if (roofline.share().value_or(0) <= 1) return std::nullopt;
  const double seconds = *roofline.time_us * 1e-6;
  const Work& work = roofline.work;
  std::vector<std::string> lines;
  if (roofline.compute_us > *roofline.time_us) {
    lines.push_back(
        fmt::format("{}/s is above the {} peak of {}, {}/s. Check the dtype, the FLOP count, and that the "
                    "timer waited for "
                    "the kernel.",
                    format_flops(work.flops / seconds), name_of(work.math), peaks.name,
                    format_flops(peaks.flops_per_second.at(work.math))));
  }
  if (roofline.memory_us > *roofline.time_us) {
    lines.push_back(fmt::format(
        "{} is above the memory peak of {}, {}. The data may have come from a cache, or the timer did not "
        "wait "
        "for the kernel.",
        format_bandwidth(work.bytes / seconds), peaks.name, format_bandwidth(peaks.bytes_per_second)));
  }
  return join(lines, "\n");
}

std::string roofline_advice(const Roofline& roofline) {
  const std::optional<double> share = roofline.share();
  if (share && *share > 1) return "Measure again before changing anything.";
  if (share && *share < 0.7) {
    return roofline.memory_bound() ? "Memory is not kept busy: check coalescing, bytes in flight and "
                                     "re-reads with `fusewright profile`."
                                   : "The arithmetic units are not kept busy: check tensor-core use, tile "
                                     "sizes and pipelining with "
                                     "`fusewright profile`.";
  }
  return roofline.memory_bound()
             ? "To get under this floor, move fewer bytes: fuse with a neighbour, or store narrower types."
             : "To get under this floor, do less arithmetic, or do it in a narrower type.";
}

Json roofline_json(const Roofline& roofline) {
  const auto or_null = [](std::optional<double> value) { return value ? Json(*value) : Json(); };
  Json json{{"bytes", roofline.work.bytes},
            {"flops", roofline.work.flops},
            {"dtype", name_of(roofline.work.math)},
            {"intensity", or_null(roofline.intensity())},
            {"ridge", roofline.ridge},
            {"bound", roofline.bound()},
            {"memory_us", roofline.memory_us},
            {"compute_us", roofline.compute_us},
            {"floor_us", roofline.floor_us()},
            {"time_us", or_null(roofline.time_us)},
            {"share", or_null(roofline.share())}};
  if (roofline.share()) {
    json["bytes_per_second"] = roofline.work.bytes / *roofline.time_us * 1e6;
    json["flops_per_second"] = roofline.work.flops / *roofline.time_us * 1e6;
    json["above_peak"] = *roofline.share() > 1;
  }
  return json;
}

Json peaks_json(const Peaks& peaks) {
  Json rates = Json::object();
  for (const auto& [math, rate] : peaks.flops_per_second) rates[std::string(name_of(math))] = rate;
  return {{"name", peaks.name},
          {"bytes_per_second", peaks.bytes_per_second},
          {"flops_per_second", rates},
          {"source", peaks.source}};
}

std::string format_flops(double flops) {
  static constexpr std::string_view kPrefixes[] = {"", "k", "M", "G", "T", "P"};
  size_t prefix = 0;
  for (; flops >= 999.5 && prefix + 1 < std::size(kPrefixes); ++prefix) flops /= 1000;
  return fmt::format("{:.3g} {}FLOP", flops, kPrefixes[prefix]);
}

std::string format_bandwidth(double bytes_per_second) { return format_bytes(bytes_per_second) + "/s"; }

std::string format_share(double share) {
  return fmt::format("{:.{}f}%", share * 100, share < 0.9995 ? 1 : 0);
}

}  // namespace fusewright
