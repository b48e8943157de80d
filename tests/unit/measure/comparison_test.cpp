#include "measure/comparison.h"

#include <gtest/gtest.h>

#include <cmath>

namespace fusewright {
namespace {

Comparison compare_floats(const std::vector<float>& value, const std::vector<float>& eager,
                          const std::vector<double>& truth) {
  return CpuComparer().compare({value.data(), eager.data(), truth.data(), std::ssize(value), DType::kF32});
}

TEST(Comparison, AllowsTwiceEagersErrorAndNoMore) {
  EXPECT_TRUE(compare_floats({1.0019F}, {1.001F}, {1}).passed());
  EXPECT_FALSE(compare_floats({1.0021F}, {1.001F}, {1}).passed());
}

TEST(Comparison, FindsOneWrongElementAmongMany) {
  std::vector<float> value(100'000, 1.001F);
  value[77] = 1.01F;
  const Comparison result =
      compare_floats(value, std::vector(value.size(), 1.001F), std::vector(value.size(), 1.0));
  EXPECT_FALSE(result.passed());
  EXPECT_EQ(result.place, 77);
}

TEST(Comparison, NonFiniteValuesFollowEagerOrTheTruth) {
  EXPECT_TRUE(compare_floats({INFINITY, 5, NAN}, {INFINITY, INFINITY, NAN}, {1e300, 5, NAN}).passed());
  EXPECT_FALSE(compare_floats({NAN}, {1}, {1}).passed());
  EXPECT_FALSE(compare_floats({-INFINITY}, {INFINITY}, {INFINITY}).passed());
  EXPECT_FALSE(compare_floats({0}, {NAN}, {NAN}).passed());
  EXPECT_TRUE(compare_floats({-INFINITY}, {NAN}, {-4e38}).passed());
  EXPECT_FALSE(compare_floats({INFINITY}, {NAN}, {-4e38}).passed());
  EXPECT_FALSE(compare_floats({INFINITY}, {NAN}, {3e38}).passed());
}

TEST(Comparison, ReadsEveryNarrowFloatExactly) {
  for (const DType dtype : {DType::kF8E4M3, DType::kF8E5M2, DType::kF16, DType::kBF16}) {
    const int count = 1 << (8 * size_of(dtype));
    std::vector<uint16_t> storage(count);
    std::vector<double> truth(count);
    for (int bits = 0; bits < count; ++bits) {
      truth[bits] = decode_float(dtype, bits);
      write_double(dtype, storage.data(), bits, truth[bits]);
    }
    const Comparison result =
        CpuComparer().compare({storage.data(), storage.data(), truth.data(), count, dtype});
    EXPECT_EQ(result.worst, 0) << name_of(dtype);
  }
}

TEST(Comparison, IntegersMayDifferOnlyAsEagerDoes) {
  const int64_t truth[] = {1, 2, 3};
  const int64_t other[] = {1, 9, 3};
  EXPECT_FALSE(CpuComparer().compare({other, truth, truth, 3, DType::kI64, DType::kI64}).passed());
  EXPECT_TRUE(CpuComparer().compare({other, other, truth, 3, DType::kI64, DType::kI64}).passed());
}

}  // namespace
}  // namespace fusewright
