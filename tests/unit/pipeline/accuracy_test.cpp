#include "pipeline/engine/accuracy.h"

#include <gtest/gtest.h>

namespace fusewright {
namespace {

TEST(Accuracy, PutsATapsChannelsBack) {
  const Array ordered = with_channels_second({DType::kU8, {2, 1, 3, 2}, "aAbBcCxXyYzZ"});
  EXPECT_EQ(ordered.shape, (std::vector<int64_t>{2, 2, 1, 3}));
  EXPECT_EQ(ordered.bytes, "abcABCxyzXYZ");
}

}  // namespace
}  // namespace fusewright
