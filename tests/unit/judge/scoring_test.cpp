#include <gtest/gtest.h>

#include <random>

#include "base/json.h"
#include "judge/statistics.h"
#include "judge/suite/summary.h"
#include "judge/weight_matching.h"

namespace fusewright {
namespace {

TEST(Speedup, ItsIntervalCoversTheTrueRatioAndATieIsCalledATie) {
  std::mt19937 random(1);
  const auto samples = [&](double median) {
    std::vector<double> drawn(60);
    for (double& sample : drawn) sample = median * std::lognormal_distribution(0.0, 0.1)(random);
    return drawn;
  };
  int covered = 0, ties = 0;
  for (int round = 0; round < 40; ++round) {
    const Speedup faster = speedup_over(samples(30), samples(10), 0.02);
    covered += faster.low <= 3 && 3 <= faster.high ? 1 : 0;
    EXPECT_FALSE(faster.tie);
    EXPECT_LT(faster.high / faster.low, 1.25);
    ties += speedup_over(samples(10), samples(10), 0.02).tie ? 1 : 0;
  }
  EXPECT_GE(covered, 35);
  EXPECT_GE(ties, 38);
}

TEST(WeightMatching, PrefersValuesToNamesAndFindsWhatWasDropped) {
  const WeightMatching matching = match_weights({{"a.weight", {4, 4}, "first", true},
                                                 {"b.weight", {4, 4}, "second", true},
                                                 {"c.weight", {2, 4}, "third", true},
                                                 {"norm.weight", {4}, "ones", true, true},
                                                 {"norm.bias", {4}, "zeros", true, true}},
                                                {{"b.weight", {4, 4}, "first", true},
                                                 {"a.weight", {4, 4}, "second", true},
                                                 {"last", {2, 4}, "other", true},
                                                 {"gamma", {4, 1}, "ones", true, true}});
  EXPECT_EQ(matching.equal,
            (WeightPairs{{"a.weight", "b.weight"}, {"b.weight", "a.weight"}, {"norm.weight", "gamma"}}));
  EXPECT_EQ(matching.alike, (WeightPairs{{"c.weight", "last"}}));
  EXPECT_EQ(matching.dropped, std::vector<std::string>{"norm.bias"});
}

Json scored(const char* verdict, double ratio, bool tie = false, const Json& trivial = Json::array()) {
  const Json speedup = {{"ratio", ratio}, {"tie", tie}};
  const Json benchmark = {{"speedup", {{"eager", speedup}, {"compile", nullptr}, {"faster", speedup}}}};
  return suite_entry("level1/x", {{"verdict", verdict},
                                  {"class", "conv"},
                                  {"trivial_answers", trivial},
                                  {"cases", Json::array({{{"benchmark", benchmark}}})}});
}

TEST(SuiteSummary, FailuresStayInTheDenominatorAndTiesAreNotWins) {
  const Json all = summarise_suite({scored("passed", 16), scored("passed", 1.01, true),
                                    scored("rejected", 99), scored("passed", 1 / 1.01, true),
                                    scored("passed", 1000, false, Json::array({"zeros"}))})["all"];
  EXPECT_EQ(all["share_right"], 0.75);
  EXPECT_EQ(all["fast_p"]["eager"]["1"], 0.25);
  EXPECT_NEAR(all["geomean"]["compile"].get<double>(), 2, 1e-9);
  EXPECT_NEAR(all["geomean_of_right"]["faster"].get<double>(), std::cbrt(16), 1e-9);
}

TEST(SuiteSummary, TellsCollapsedProblemsAndLibraryTimeApart) {
  const auto generated = [](double ratio, bool collapsed, int library_calls) {
    const Json speedup = {{"ratio", ratio}, {"tie", false}};
    const Json activities = {{{"name", "ours"}, {"duration_us", 1}}, {{"name", "other"}, {"duration_us", 3}}};
    const Json benchmark = {
        {"kernel", {{"median_us", 4}, {"activities", activities}}},
        {"speedup", {{"eager", speedup}, {"faster", speedup}, {"with_cudnn_benchmark", {{"ratio", 1.5}}}}}};
    const Json facts = {{"kernels", {"ours"}}, {"library_calls", library_calls}, {"collapsed", collapsed}};
    return suite_entry(
        "level2/x",
        {{"verdict", "passed"}, {"generated", facts}, {"cases", Json::array({{{"benchmark", benchmark}}})}});
  };
  const Json all = summarise_suite({generated(50, true, 0), generated(2, false, 1)})["all"];
  EXPECT_NEAR(all["geomean"]["faster"].get<double>(), 10, 1e-9);
  EXPECT_NEAR(all["geomean_without_collapsed"]["faster"].get<double>(), 2, 1e-9);
  EXPECT_NEAR(all["geomean"]["with_cudnn_benchmark"].get<double>(), 1.5, 1e-9);
  EXPECT_EQ(all["own_share"], (1 + 0.25) / 2);
}

}  // namespace
}  // namespace fusewright
