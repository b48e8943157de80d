#include "measure/comparison.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "measure/device/error_sums.h"
#include "measure/device_files.h"
#include "support/parallel.h"

namespace fusewright {
namespace {

constexpr int kCompareThreads = 256;

ElementFormat format_of(DType dtype) {
  return {.bytes = size_of(dtype),
          .mantissa_bits = is_float(dtype) ? -std::ilogb(epsilon_of(dtype)) : 0,
          .has_infinity = dtype != DType::kF8E4M3};
}

ComparedArrays arrays_of(const Compared& compared) {
  return {compared.value,
          compared.eager,
          compared.truth,
          compared.count,
          format_of(compared.dtype),
          format_of(compared.truth_dtype)};
}

Comparison apply_promise(const std::vector<ErrorSums>& parts, const Compared& compared) {
  ErrorSums sums;
  for (const ErrorSums& part : parts) sums.merge(part);
  const double norm = sums.truth_squares > 0 ? sums.truth_squares : 1;
  const double largest = sums.truth_largest > 0 ? sums.truth_largest : 1;
  Comparison result{.error = std::sqrt(sums.value_squares / norm),
                    .eager_error = std::sqrt(sums.eager_squares / norm),
                    .worst = sums.value_worst / largest,
                    .eager_worst = sums.eager_worst / largest,
                    .largest_from_eager = sums.largest_from_eager,
                    .mismatches = sums.mismatches,
                    .place = sums.mismatches > 0 ? sums.first_mismatch : sums.worst_index};
  if (!is_float(compared.dtype)) {
    if (sums.mismatches > 2 * sums.eager_mismatches) {
      result.fault = fmt::format("{} of {} elements differ", sums.mismatches, compared.count);
    }
    return result;
  }
  const double slack =
      epsilon_of(compared.dtype) * (size_of(compared.dtype) >= 4 ? 8 : 0.5) + compared.allowance;
  result.allowed_error = 2 * result.eager_error + slack;
  if (sums.mismatches > 0) {
    result.fault =
        fmt::format("{} of {} elements differ in being NaN or infinite", sums.mismatches, compared.count);
  } else if (result.error > result.allowed_error && compared.truth_dtype != DType::kF64 &&
             result.eager_error == 0) {
    result.fault = fmt::format("it is {:.2e} from eager's result, where {:.2e} is allowed", result.error,
                               result.allowed_error);
  } else if (result.error > result.allowed_error) {
    result.fault = fmt::format("the error against float64 is {:.2e}, where eager's is {:.2e}", result.error,
                               result.eager_error);
  } else if (result.worst > 4 * result.eager_worst + 4 * slack) {
    result.fault =
        fmt::format("the worst element is off by {:.2e} of the largest, where eager's is off by {:.2e}",
                    result.worst, result.eager_worst);
  }
  return result;
}

}  // namespace

void to_json(Json& json, const Comparison& comparison) {
  json = {{"passed", comparison.passed()},
          {"fault", comparison.fault},
          {"error", comparison.error},
          {"eager_error", comparison.eager_error},
          {"allowed_error", comparison.allowed_error},
          {"worst", comparison.worst},
          {"eager_worst", comparison.eager_worst},
          {"largest_from_eager", comparison.largest_from_eager},
          {"mismatches", comparison.mismatches},
          {"place", comparison.place}};
}

Comparison CpuComparer::compare(const Compared& compared) const {
  constexpr int64_t kPart = 1 << 20;
  const ComparedArrays arrays = arrays_of(compared);
  std::vector<ErrorSums> parts((compared.count + kPart - 1) / kPart);
  parallel_for_each(parts.size(), [&](size_t part) {
    ErrorSums sums;
    const int64_t begin = static_cast<int64_t>(part) * kPart;
    for (int64_t index = begin; index < std::min(begin + kPart, compared.count); ++index)
      sums.add(arrays, index);
    parts[part] = sums;
  });
  return apply_promise(parts, compared);
}

GpuComparer::GpuComparer(const GpuFacts& gpu, const Nvrtc& nvrtc)
    : max_blocks_(8 * gpu.multiprocessors),
      kernel_(nvrtc.compile(instrument_device_source("error_sums.h"), cuda_architecture(gpu.capability))),
      partial_sums_(max_blocks_ * kCompareThreads / 32 * sizeof(ErrorSums)) {}

Comparison GpuComparer::compare(const Compared& compared) const {
  const auto blocks =
      static_cast<unsigned>(std::min<int64_t>(compared.count / kCompareThreads + 1, max_blocks_));
  ComparedArrays arrays = arrays_of(compared);
  void* sums = partial_sums_.data();
  void* arguments[] = {&arrays, &sums};
  cuda::synchronize();
  cuda::launch(kernel_.function("fusewright_compare"), {.grid = {blocks, 1, 1}, .threads = kCompareThreads},
               arguments);
  std::vector<ErrorSums> parts(blocks * kCompareThreads / 32);
  cuda::copy(parts.data(), sums, parts.size() * sizeof(ErrorSums));
  return apply_promise(parts, compared);
}

}  // namespace fusewright
