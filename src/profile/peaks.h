#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/dtype.h"

namespace fusewright {

// The kinds of arithmetic that have a peak rate of their own. kF32 is plain fp32; the narrower kinds run
// on tensor cores.
enum class Math { kF64, kF32, kTF32, kF16, kBF16, kF8, kI8 };

inline constexpr Math kAllMath[] = {Math::kF64,  Math::kF32, Math::kTF32, Math::kF16,
                                    Math::kBF16, Math::kF8,  Math::kI8};

std::string_view name_of(Math math);  // "bf16"

// Takes "bf16", "bfloat16" or "torch.bfloat16". Throws an input error that lists the names.
Math math_named(std::string_view name);

// What a matrix product of `dtype` operands runs as, TF32 aside.
Math matrix_math(DType dtype);

// The most that one device can do. Rates are dense: no structured sparsity.
struct Peaks {
  std::string name;
  double bytes_per_second = 0;
  std::map<Math, double> flops_per_second;  // Lacks what the device cannot do, or what is not known.
  int multiprocessors = 0;
  int capability = 0;  // NVIDIA's: 90 for 9.0.
  std::string source;
};

const std::vector<Peaks>& known_gpus();

// Takes a short name ("h100", "RTX 4090") or the driver's ("NVIDIA H100 80GB HBM3"). A relative with
// other figures ("H100 NVL") is not a match, nor is a card with another count of multiprocessors, if given.
std::optional<Peaks> find_gpu(std::string_view name, int multiprocessors = 0);

// The same for a name that a user typed. Throws an input error that gives the nearest names.
Peaks gpu_named(std::string_view name);

}  // namespace fusewright
