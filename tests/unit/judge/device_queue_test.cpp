#include "judge/device_queue.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>
#include <thread>
#include <vector>

namespace fusewright {
namespace {

constexpr int64_t kGigabyte = int64_t{1} << 30;
const GpuFacts kCard{.memory_bytes = 80 * kGigabyte};

TEST(DeviceQueue, SmallProblemsAreCheckedTogetherAndEachIsTimedAlone) {
  constexpr int kProblems = 4;
  DeviceQueue queue(kCard);
  std::latch together(kProblems);
  std::atomic<int> on_device = 0, timed_in_company = 0;
  std::vector<std::jthread> problems(kProblems);
  for (std::jthread& problem : problems) {
    problem = std::jthread([&] {
      DeviceQueue::Turn turn(queue, kGigabyte / 8);
      turn.share_device();
      ++on_device;
      together.arrive_and_wait();
      for (int round = 0; round < 50; ++round) {
        --on_device;
        turn.take_device();
        timed_in_company += on_device++;
        std::this_thread::yield();
        timed_in_company += --on_device;
        turn.share_device();
        ++on_device;
      }
      --on_device;
    });
  }
  problems.clear();
  EXPECT_EQ(timed_in_company, 0);
}

TEST(DeviceQueue, AProblemThatIsLargeOrOfUnknownSizeHasTheMemoryToItself) {
  DeviceQueue queue(kCard);
  std::atomic<int> holding = 0, overlaps = 0;
  std::vector<std::jthread> problems(12);
  for (size_t each = 0; each < problems.size(); ++each) {
    problems[each] = std::jthread([&, each] {
      DeviceQueue::Turn turn(queue, each % 2 == 0 ? std::optional(6 * kGigabyte) : std::nullopt);
      for (int round = 0; round < 20; ++round) {
        turn.share_device();
        overlaps += holding++;
        std::this_thread::yield();
        --holding;
        turn.prepare();
      }
    });
  }
  problems.clear();
  EXPECT_EQ(overlaps, 0);
}

TEST(DeviceQueue, ALargeProblemIsNotPassedOverForEverBySmallOnes) {
  constexpr int kSmall = 24, kMostRounds = 2000;
  DeviceQueue queue(kCard);
  std::atomic<bool> large_is_done = false;
  std::atomic<int> rounds = 0;
  std::vector<std::jthread> small(kSmall);
  for (std::jthread& lane : small) {
    lane = std::jthread([&] {
      while (!large_is_done && ++rounds < kMostRounds) {
        DeviceQueue::Turn turn(queue, 0);
        turn.take_device();
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
    });
  }
  while (rounds < 2 * kSmall) std::this_thread::yield();
  DeviceQueue::Turn(queue).take_device();
  large_is_done = true;
  small.clear();
  EXPECT_LT(rounds, kMostRounds);
}

}  // namespace
}  // namespace fusewright
