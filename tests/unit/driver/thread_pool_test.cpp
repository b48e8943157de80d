#include "driver/thread_pool.h"

#include <gtest/gtest.h>

namespace fusewright {
namespace {

TEST(ThreadPool, VisitsEachIndexOnce) {
  ThreadPool pool(3);
  for (const int count : {0, 1, 2, 3, 100}) {
    std::vector<int> visits(count);
    pool.run(count, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) ++visits[index];
    });
    EXPECT_EQ(visits, std::vector<int>(count, 1));
  }
}

}  // namespace
}  // namespace fusewright
