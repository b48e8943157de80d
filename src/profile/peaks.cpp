#include "profile/peaks.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace fusewright {
namespace {

struct GpuRow {
  std::string_view name;
  std::string_view other_names;  // Separated by commas.
  int capability;
  int multiprocessors;
  double gigabytes_per_second;
  std::array<double, std::size(kAllMath)> teraflops;  // In the order of Math; 0 where there is none.
  std::string_view source;
};

// fp64 is the tensor cores' rate where they have one. GeForce cards are twice as fast when they accumulate
// fp16 and fp8 in fp16; the figures here are for fp32 accumulation, which PyTorch uses.
// clang-format off
constexpr GpuRow kGpuRows[] = {
    {"A100 SXM 80GB", "A100,A100 SXM,A100 80GB,A100-SXM4-80GB", 80, 108, 2039,
     {19.5, 19.5, 156, 312, 312, 0, 624}, "NVIDIA A100 Tensor Core GPU datasheet"},
    {"A100 PCIe 80GB", "A100 PCIe,A100 80GB PCIe", 80, 108, 1935,
     {19.5, 19.5, 156, 312, 312, 0, 624}, "NVIDIA A100 Tensor Core GPU datasheet"},
    {"A100 40GB", "A100-SXM4-40GB,A100-PCIE-40GB,A100 SXM 40GB", 80, 108, 1555,
     {19.5, 19.5, 156, 312, 312, 0, 624}, "NVIDIA A100 Tensor Core GPU datasheet"},
    {"H100 SXM", "H100,H100 SXM5,H100 80GB HBM3", 90, 132, 3350,
     {66.9, 66.9, 494.7, 989.4, 989.4, 1978.9, 1978.9}, "NVIDIA H100 architecture whitepaper and datasheet"},
    {"H100 PCIe", "", 90, 114, 2000,
     {51.2, 51.2, 378, 756, 756, 1513, 1513}, "NVIDIA H100 architecture whitepaper and datasheet"},
    {"H200", "H200 SXM", 90, 132, 4800,
     {66.9, 66.9, 494.7, 989.4, 989.4, 1978.9, 1978.9}, "NVIDIA H200 Tensor Core GPU datasheet"},
    {"B200", "HGX B200,B200 SXM", 100, 148, 7700,
     {37, 75, 1100, 2250, 2250, 4500, 4500}, "NVIDIA Blackwell datasheet, one GPU of HGX B200"},
    {"L4", "", 89, 58, 300,
     {0.47, 30.3, 60, 121, 121, 242, 242}, "NVIDIA L4 datasheet; fp64 is 1/64 of fp32"},
    {"L40S", "", 89, 142, 864,
     {1.43, 91.6, 183, 362, 362, 733, 733}, "NVIDIA L40S datasheet; fp64 is 1/64 of fp32"},
    {"RTX 4090", "4090", 89, 128, 1008,
     {1.29, 82.6, 82.6, 165.2, 165.2, 330.3, 660.6}, "NVIDIA Ada GPU architecture whitepaper"},
    {"RTX 5090", "5090", 120, 170, 1792,
     {1.64, 104.8, 104.8, 209.5, 209.5, 419, 838}, "NVIDIA RTX Blackwell GPU architecture whitepaper"},
    {"AGX Orin 64GB", "Orin,AGX Orin,Orin AGX", 87, 16, 204.8,
     {0.083, 5.3, 21.3, 42.6, 42.6, 0, 85},
     "NVIDIA Jetson AGX Orin technical brief, GPU alone; fp16 is 1/2 and tf32 1/4 of int8, fp64 1/64 of fp32"},
    {"MI250X", "", 0, 220, 3276.8,
     {95.7, 95.7, 0, 383, 383, 0, 383}, "AMD Instinct MI250X datasheet, matrix cores, both dies"},
    {"MI300X", "MI300X OAM", 0, 304, 5300,
     {163.4, 163.4, 653.7, 1307.4, 1307.4, 2614.9, 2614.9}, "AMD Instinct MI300X datasheet, matrix cores"},
};
// clang-format on

// "NVIDIA GeForce RTX 4090" and "rtx-4090" both become "rtx4090".
std::string name_key(std::string_view name) {
  std::string key = to_lower(name);
  std::erase_if(key, [](unsigned char c) { return std::isalnum(c) == 0; });
  for (const std::string_view brand : {"nvidia", "geforce", "jetson", "amd", "instinct"}) {
    if (key.starts_with(brand)) key.erase(0, brand.size());
  }
  return key;
}

std::vector<std::string> name_keys(const GpuRow& row) {
  std::vector<std::string> keys{name_key(row.name)};
  for (const std::string& name : split(row.other_names, ',')) {
    if (!name.empty()) keys.push_back(name_key(name));
  }
  return keys;
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + (c != to[j - 1])}));
    }
  }
  return row.back();
}

std::vector<std::string_view> nearest_gpu_names(std::string_view name) {
  const std::string wanted = name_key(name).substr(0, 64);
  std::multimap<size_t, std::string_view> by_distance;
  for (const GpuRow& row : kGpuRows) {
    size_t nearest = SIZE_MAX;
    for (const std::string& key : name_keys(row)) {
      // A name that starts like a known one is most likely its relative.
      nearest = std::min(nearest, wanted.starts_with(key) ? 1 : edit_distance(wanted, key));
    }
    by_distance.emplace(nearest, row.name);
  }
  std::vector<std::string_view> names;
  for (auto entry = by_distance.begin(); names.size() < 3; ++entry) names.push_back(entry->second);
  return names;
}

}  // namespace

std::string_view name_of(Math math) {
  static constexpr std::string_view kNames[] = {"fp64", "fp32", "tf32", "fp16", "bf16", "fp8", "int8"};
  return kNames[static_cast<int>(math)];
}

Math math_named(std::string_view name) {
  const std::string key = replace_all(to_lower(trim(name)), "torch.", "");
  for (const Math math : kAllMath) {
    if (key == name_of(math)) return math;
  }
  if (key == "half") return Math::kF16;
  if (key == "float") return Math::kF32;
  if (key == "double") return Math::kF64;
  if (const auto dtype = dtype_named(key); dtype && is_float(*dtype)) return matrix_math(*dtype);
  throw input_error("there is no dtype '{}'; use {}", name,
                    join(kAllMath, ", ", [](Math math) { return name_of(math); }));
}

Math matrix_math(DType dtype) {
  switch (dtype) {
    case DType::kF64:
      return Math::kF64;
    case DType::kF16:
      return Math::kF16;
    case DType::kBF16:
      return Math::kBF16;
    case DType::kF8E4M3:
    case DType::kF8E5M2:
      return Math::kF8;
    case DType::kI8:
    case DType::kU8:
      return Math::kI8;
    default:
      return Math::kF32;
  }
}

const std::vector<Peaks>& known_gpus() {
  static const std::vector<Peaks> gpus = [] {
    std::vector<Peaks> all;
    for (const GpuRow& row : kGpuRows) {
      Peaks peaks{.name = std::string(row.name),
                  .bytes_per_second = row.gigabytes_per_second * 1e9,
                  .multiprocessors = row.multiprocessors,
                  .capability = row.capability,
                  .source = std::string(row.source)};
      for (size_t i = 0; i < row.teraflops.size(); ++i) {
        if (row.teraflops[i] > 0) peaks.flops_per_second[kAllMath[i]] = row.teraflops[i] * 1e12;
      }
      all.push_back(std::move(peaks));
    }
    return all;
  }();
  return gpus;
}

std::optional<Peaks> find_gpu(std::string_view name, int multiprocessors) {
  const std::string key = name_key(name);
  for (size_t i = 0; i < std::size(kGpuRows); ++i) {
    if (multiprocessors != 0 && multiprocessors != kGpuRows[i].multiprocessors) continue;
    if (std::ranges::count(name_keys(kGpuRows[i]), key) > 0) return known_gpus()[i];
  }
  return std::nullopt;
}

Peaks gpu_named(std::string_view name) {
  if (const std::optional<Peaks> peaks = find_gpu(name)) return *peaks;
  throw input_error(
      "there is no GPU named '{}'. The nearest names are {}.\n"
      "`fusewright roofline --list-gpus` lists them all, and `--measure` finds this machine's own peaks.",
      name, join(nearest_gpu_names(name), ", "));
}

}  // namespace fusewright
