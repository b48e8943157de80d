#include "base/dtype.h"

#include <gtest/gtest.h>

#include <cmath>

namespace fusewright {
namespace {

TEST(DTypes, RoundToNearestEven) {
  EXPECT_EQ(round_to(DType::kF16, 2049.0), 2048.0);
  EXPECT_EQ(round_to(DType::kF16, 2051.0), 2052.0);
  EXPECT_EQ(round_to(DType::kBF16, 257.0), 256.0);
  EXPECT_EQ(round_to(DType::kF16, 65520.0), INFINITY);
  EXPECT_EQ(round_to(DType::kF8E4M3, 448.0), 448.0);
}

TEST(DTypes, EveryNarrowFloatSurvivesDecodingAndEncoding) {
  for (const DType dtype : {DType::kF8E4M3, DType::kF8E5M2, DType::kF16, DType::kBF16}) {
    for (uint64_t bits = 0; bits < uint64_t{1} << (8 * size_of(dtype)); ++bits) {
      const double value = decode_float(dtype, bits);
      if (std::isnan(value)) continue;
      ASSERT_EQ(encode_float(dtype, value), bits) << name_of(dtype);
    }
  }
}

TEST(DTypes, IntegersWrap) {
  EXPECT_EQ(wrap_to(DType::kU8, -1), 255);
  EXPECT_EQ(wrap_to(DType::kI8, 200), -56);
}

}  // namespace
}  // namespace fusewright
