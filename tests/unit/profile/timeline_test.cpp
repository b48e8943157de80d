#include "profile/timeline.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/json.h"
#include "profile/baseline.h"
#include "profile/report.h"

namespace fusewright {
namespace {

TEST(Timeline, BusyTimeIsThatOfPaintedMicroseconds) {
  std::mt19937 random(3);
  for (int round = 0; round < 200; ++round) {
    TimelineBuilder builder;
    std::string painted(400, ' ');
    for (int i = 0; i < 12; ++i) {
      const size_t start = random() % 300, length = 1 + random() % 40;
      builder.add_kernel({.name = "k"}, {0, static_cast<double>(start), static_cast<double>(length)});
      painted.replace(start, length, length, '#');
    }
    painted = painted.substr(painted.find('#'), painted.rfind('#') + 1 - painted.find('#'));
    Profile profile;
    builder.finish(profile, Vendor::kNvidia);
    EXPECT_EQ(profile.timeline->span_us, painted.size());
    EXPECT_EQ(profile.timeline->busy_us, std::ranges::count(painted, '#'));
    const auto longest = static_cast<size_t>(
        profile.timeline->longest_gaps.empty() ? 0 : profile.timeline->longest_gaps[0].length_us);
    EXPECT_NE(painted.find(std::string(longest, ' ')), std::string::npos);
    EXPECT_EQ(painted.find(std::string(longest + 1, ' ')), std::string::npos);
  }
}

TEST(KernelNames, LabelsSayWhatAKernelDoes) {
  EXPECT_EQ(kernel_label("void (anonymous namespace)::scan<float, 4>(float*)"), "scan");
  EXPECT_EQ(kernel_label("void cutlass::Kernel2<cutlass_80_sgemm_nn>(cutlass_80_sgemm_nn::Params)"),
            "cutlass_80_sgemm_nn");
  EXPECT_EQ(
      kernel_label(
          "void at::native::elementwise_kernel<128, at::native::gpu_kernel_impl<at::native::BinaryFunctor<"
          "float, at::native::MulFunctor<float> > >(int)"),
      "elementwise_kernel<MulFunctor>");
}

Json timing_of(const std::vector<std::pair<std::string, int>>& kernels_and_blocks) {
  Json timing{{"median_us", 100}, {"spread_us", 0}, {"host_us", 1}, {"activities", Json::array()}};
  for (const auto& [name, blocks] : kernels_and_blocks) {
    timing["activities"].push_back({{"name", name},
                                    {"duration_us", 50},
                                    {"grid", {blocks, 1, 1}},
                                    {"block", {256, 1, 1}},
                                    {"registers", 32},
                                    {"shared_bytes", 0}});
  }
  return timing;
}

const GpuFacts kHopper{.name = "NVIDIA H100 80GB HBM3", .capability = 90, .multiprocessors = 132};

TEST(TimedFindings, ASmallGridMattersOnlyBelowTheRoofline) {
  const Json timing = timing_of({{"narrow", 4}, {"wide", 8192}, {"memset", 0}});
  const std::vector<TimedKernel> kernels = analyse_timing(timing, kHopper);
  ASSERT_EQ(kernels.size(), 2);
  EXPECT_EQ(kernels[0].analysis.findings.at(0).id, "small-grid");
  EXPECT_TRUE(kernels[1].analysis.findings.empty());
  EXPECT_EQ(timed_findings_text(analyse_timing(timing, kHopper, 0.9)), "");
}

TEST(Baseline, KernelsGoToTheOperatorsThatLaunchedThem) {
  const auto described = [](const char* name, const char* kernel) {
    return Json{{"name", name},
                {"shapes", Json::array()},
                {"dtype", "float16"},
                {"tf32", false},
                {"bytes", 83'750'000},
                {"flops", 0},
                {"timing", timing_of({{kernel, 8192}})}};
  };
  const Json examined{
      {"timing", timing_of({{"nvjet", 8192}, {"at::add", 8192}, {"custom", 8192}, {"nvjet", 8192}})},
      {"operators", {described("aten::mm", "nvjet"), described("aten::add", "at::add")}},
      {"calls", {0, 1, 0}},
      {"least_bytes", 1},
      {"torch", "2"}};
  const Baseline baseline = make_baseline(examined, {kHopper, kHopper.name}, gpu_named("H100"));
  ASSERT_EQ(baseline.operators.size(), 3);
  EXPECT_EQ(baseline.operators[0].kernels.at(0).kernel.launches, 2);
  EXPECT_NEAR(*baseline.operators[0].roofline->share(), 0.5, 1e-9);
  EXPECT_EQ(baseline.operators[2].kernels.at(0).kernel.launch.name, "custom");
  EXPECT_FALSE(make_baseline(examined, {kHopper, kHopper.name}, gpu_named("H200")).share());
}

}  // namespace
}  // namespace fusewright
