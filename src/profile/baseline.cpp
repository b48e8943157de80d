#include "profile/baseline.h"

#include <algorithm>

#include "base/json.h"
#include "base/text.h"

namespace fusewright {
namespace {

// How far past the expected place a kernel is looked for, when an operator alone launched other kernels.
constexpr size_t kMatchWindow = 16;

Work work_of(const Json& described, const std::optional<Peaks>& peaks) {
  const DType dtype = dtype_named(described.at("dtype").get<std::string>()).value_or(DType::kF32);
  const bool is_tf32 =
      dtype == DType::kF32 && described.at("tf32") && peaks && peaks->flops_per_second.contains(Math::kTF32);
  return {described.at("bytes"), described.at("flops"), is_tf32 ? Math::kTF32 : matrix_math(dtype)};
}

// The activities of the whole call, for each operator; the last list is of those that none accounts for. Each
// operator was also run alone, which gave the names to expect of it.
std::vector<Json> activities_by_operator(const Json& examined) {
  const Json& operators = examined.at("operators");
  std::vector<std::pair<size_t, const Json*>> expected;
  for (const size_t index : examined.at("calls")) {
    for (const Json& activity : operators[index].at("timing").at("activities"))
      expected.emplace_back(index, &activity.at("name"));
  }
  std::vector<Json> found(operators.size() + 1, Json::array());
  size_t next = 0;
  for (const Json& activity : examined.at("timing").at("activities")) {
    size_t at = next;
    const size_t end = std::min(expected.size(), next + kMatchWindow);
    while (at < end && *expected[at].second != activity.at("name")) ++at;
    found[at < end ? expected[at].first : operators.size()].push_back(activity);
    if (at < end) next = at + 1;
  }
  return found;
}

double summed_duration(const Json& activities) {
  double total = 0;
  for (const Json& activity : activities) total += activity.at("duration_us").get<double>();
  return total;
}

void add_floors(Baseline& baseline, double least_bytes) {
  double floor_us = 0, compute_us = 0;
  bool complete = true;
  for (BaselineOperator& op : baseline.operators) {
    if (op.name.empty()) continue;
    if (op.work.flops > 0 && !baseline.peaks->flops_per_second.contains(op.work.math)) {
      complete = false;
      continue;
    }
    op.roofline =
        place_on_roofline(op.work, *baseline.peaks,
                          baseline.peaks_are_own ? std::optional(op.total_us / op.calls) : std::nullopt);
    floor_us += op.roofline->floor_us() * op.calls;
    compute_us += op.roofline->compute_us * op.calls;
  }
  if (!complete) return;
  baseline.floor_us = floor_us;
  baseline.fused_floor_us =
      std::min(floor_us, std::max(compute_us, least_bytes / baseline.peaks->bytes_per_second * 1e6));
}

}  // namespace

Baseline make_baseline(const Json& examined, const LocalDevice& device,
                       const std::optional<Peaks>& hardware) {
  const Json& timing = examined.at("timing");
  const std::optional<Peaks> own = known_peaks(device);
  Baseline baseline{.device = device.name,
                    .torch_version = examined.at("torch"),
                    .time_us = timing.at("median_us"),
                    .spread_us = timing.at("spread_us"),
                    .host_us = timing.at("host_us"),
                    .peaks = hardware ? hardware : own,
                    .peaks_are_own = own && (!hardware || hardware->name == own->name)};
  const std::vector<Json> activities = activities_by_operator(examined);
  const std::vector<size_t> calls = examined.at("calls");
  for (const Json& described : examined.at("operators")) {
    const size_t index = baseline.operators.size();
    const int64_t count = std::ranges::count(calls, index);
    baseline.operators.push_back(
        {.name = described.at("name"),
         .shapes = described.at("shapes"),
         .calls = count,
         .total_us = device.gpu ? summed_duration(activities[index])
                                : count * described.at("timing").at("median_us").get<double>(),
         .work = work_of(described, baseline.peaks)});
  }
  if (!activities.back().empty())
    baseline.operators.push_back({.calls = 1, .total_us = summed_duration(activities.back())});
  if (baseline.peaks) add_floors(baseline, examined.at("least_bytes"));
  for (size_t i = 0; device.gpu && i < baseline.operators.size(); ++i) {
    BaselineOperator& op = baseline.operators[i];
    op.kernels = analyse_timing({{"activities", activities[i]}}, *device.gpu,
                                op.roofline ? op.roofline->share() : std::nullopt);
  }
  return baseline;
}

std::string_view library_of(std::string_view kernel, std::string_view aten_operator) {
  using Marks = std::initializer_list<std::string_view>;
  const std::string name = to_lower(kernel);
  const auto holds = [](std::string_view text, Marks marks) {
    return std::ranges::any_of(
        marks, [&](std::string_view mark) { return text.find(mark) != std::string_view::npos; });
  };
  if (holds(name, {"cudnn"})) return "cuDNN";
  if (holds(name, {"flash_fwd", "flash_bwd", "pytorch_flash"})) return "FlashAttention";
  if (holds(name, {"fmha_cutlass"})) return "CUTLASS";
  if (holds(name, {"triton_"})) return "Triton";
  if (holds(name, {"cub::", "cub_"})) return "CUB";
  if (holds(name, {"at::", "c10::"})) return "ATen";
  if (holds(name, {"nccl"})) return "NCCL";
  if (holds(aten_operator, {"conv", "cudnn"})) return "cuDNN";
  if (holds(aten_operator, {"_fft"})) return "cuFFT";
  if (holds(name, {"cusparse"})) return "cuSPARSE";
  if (holds(name, {"gemm", "gemv", "nvjet", "cublas", "splitkreduce"}) || aten_operator.ends_with("mm") ||
      aten_operator.ends_with("dot"))
    return "cuBLAS";
  if (holds(aten_operator, {"linalg"})) return "cuSOLVER";
  if (holds(name, {"cutlass"})) return "CUTLASS";
  return aten_operator.starts_with("aten::") ? "ATen" : "other";
}

}  // namespace fusewright
