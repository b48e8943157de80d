#include "profile/peaks.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "profile/roofline.h"

namespace fusewright {
namespace {

TEST(Peaks, DriverNamesFindTheirCard) {
  const std::pair<std::string, std::string> names[] = {{"NVIDIA H100 80GB HBM3", "H100 SXM"},
                                                       {"NVIDIA H100 PCIe", "H100 PCIe"},
                                                       {"NVIDIA A100-SXM4-40GB", "A100 40GB"},
                                                       {"NVIDIA A100 80GB PCIe", "A100 PCIe 80GB"},
                                                       {"NVIDIA GeForce RTX 4090", "RTX 4090"},
                                                       {"AMD Instinct MI300X", "MI300X"},
                                                       {"h100-sxm", "H100 SXM"}};
  for (const auto& [given, expected] : names) EXPECT_EQ(gpu_named(given).name, expected);
}

TEST(Peaks, RelativesWithOtherFiguresAreNotMatched) {
  for (const char* name : {"NVIDIA H100 NVL", "NVIDIA L40", "NVIDIA GeForce RTX 4090 Laptop GPU", ""}) {
    EXPECT_FALSE(find_gpu(name)) << name;
  }
  EXPECT_TRUE(find_gpu("Orin", 16));
  EXPECT_FALSE(find_gpu("Orin", 8));
}

// A slip of the pen, or a rate quoted with sparsity, would disagree with units times width times clock.
TEST(Peaks, RatesAgreeWithTheArchitecture) {
  struct Design {
    std::string name;
    double gigahertz, fp32_per_cycle, fp16_per_cycle;
  };
  const Design designs[] = {
      {"A100", 1.41, 128, 2048}, {"H100", 1.98, 256, 4096},  {"H100 PCIe", 1.755, 256, 4096},
      {"H200", 1.98, 256, 4096}, {"B200", 1.965, 256, 8192}, {"L4", 2.04, 256, 1024},
      {"L40S", 2.52, 256, 1024}, {"4090", 2.52, 256, 512},   {"5090", 2.407, 256, 512},
      {"Orin", 1.3, 256, 2048},  {"MI250X", 1.7, 256, 1024}, {"MI300X", 2.1, 256, 2048}};
  for (const Design& design : designs) {
    const Peaks peaks = gpu_named(design.name);
    const double cycles = peaks.multiprocessors * design.gigahertz * 1e9;
    EXPECT_NEAR(peaks.flops_per_second.at(Math::kF32) / (cycles * design.fp32_per_cycle), 1, 0.01)
        << design.name;
    // Hopper and Blackwell quote their tensor cores at a lower clock.
    EXPECT_NEAR(peaks.flops_per_second.at(Math::kF16) / (cycles * design.fp16_per_cycle), 0.96, 0.045)
        << design.name;
  }
}

TEST(Roofline, TheLargerTimeIsTheFloor) {
  const Roofline roofline = place_on_roofline({1e9, 1e11, Math::kF16}, gpu_named("H100"), 500);
  EXPECT_NEAR(roofline.floor_us(), 298.5, 0.1);
  EXPECT_NEAR(roofline.compute_us, 101.1, 0.1);
  EXPECT_EQ(roofline.bound(), "memory");
  EXPECT_NEAR(*roofline.share(), 0.597, 0.001);
  EXPECT_FALSE(above_peak_warning(roofline, gpu_named("H100")));
  EXPECT_EQ(place_on_roofline({1e9, 1e11, Math::kF32}, gpu_named("H100")).bound(), "compute");
}

TEST(Roofline, ArithmeticThatTheCardLacksIsRefused) {
  EXPECT_THROW(place_on_roofline({1, 1, Math::kF8}, gpu_named("A100")), Error);
}

}  // namespace
}  // namespace fusewright
