#include <gtest/gtest.h>

#include <random>

#include "ir/arithmetic.h"
#include "ir/interval.h"
#include "ir/printer.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/masks.h"

namespace fusewright {
namespace {

using Point = std::array<int64_t, 4>;  // Three axes and a symbol.

// An expression beside a plain function that computes the same, with no simplification.
struct Twin {
  Expr expr;
  std::function<int64_t(const Point&)> value;
};

Twin random_index(std::mt19937& random, const std::vector<Expr>& leaves, int depth) {
  const auto pick = [&](int count) { return static_cast<int>(random() % count); };
  if (depth == 0) {
    const int leaf = pick(4);
    return {leaves[leaf], [=](const Point& point) { return point[leaf]; }};
  }
  const Twin a = random_index(random, leaves, depth - 1);
  const Twin b = random_index(random, leaves, pick(depth));
  const int64_t c = std::array{1, 2, 3, 4, 6, 8, 12, 24}[pick(8)];
  const bool symbolic = pick(5) == 0;
  const Expr by = symbolic ? leaves[3] * c : Expr(c);
  const auto divisor = [=](const Point& p) { return symbolic ? p[3] * c : c; };
  const auto quotient = [=](const Point& p) { return floor_divide(a.value(p), divisor(p)); };
  const auto rest = [=](const Point& p) { return a.value(p) - quotient(p) * divisor(p); };
  switch (pick(8)) {
    case 0:
      return {a.expr * by + b.expr, [=](const Point& p) { return a.value(p) * divisor(p) + b.value(p); }};
    case 1:
      return {a.expr - b.expr - c, [=](const Point& p) { return a.value(p) - b.value(p) - c; }};
    case 2:
      return {a.expr / by, quotient};
    case 3:
      return {a.expr % by, rest};
    case 4:
      return {a.expr / by % 3 * by + a.expr % by + b.expr,
              [=](const Point& p) { return (quotient(p) % 3 + 3) % 3 * divisor(p) + rest(p) + b.value(p); }};
    case 5:
      return {minimum(a.expr, b.expr), [=](const Point& p) { return std::min(a.value(p), b.value(p)); }};
    case 6:
      return {select(less(a.expr, by), a.expr, b.expr),
              [=](const Point& p) { return a.value(p) < divisor(p) ? a.value(p) : b.value(p); }};
    default:
      return {a.expr + b.expr * c, [=](const Point& p) { return a.value(p) + b.value(p) * c; }};
  }
}

TEST(IndexAlgebra, AgreesWithEnumeration) {
  std::mt19937 random(1);
  const Expr size = symbol(0, {1, 3});
  const std::vector<Expr> leaves = {axis(0, 4), axis(1, 6), axis(2, size * 2), size};
  for (int trial = 0; trial < 1500; ++trial) {
    const Twin twin = random_index(random, leaves, 1 + trial % 4);
    Evaluator evaluator({&twin.expr, 1});
    for (int64_t flat = 0; flat < 4 * 6 * 6 * 3; ++flat) {
      const Point point = {flat % 4, flat / 4 % 6, flat / 24 % 6, flat / 144 + 1};
      if (point[2] >= 2 * point[3]) continue;
      evaluator.run([&](Expr leaf, auto) {
        return Scalar{.integer = point[leaf.is(Op::kSymbol) ? 3 : leaf->payload]};
      });
      const int64_t expected = twin.value(point);
      ASSERT_EQ(evaluator[twin.expr].integer, expected) << to_string(twin.expr);
      ASSERT_TRUE((Interval{expected, expected}.within(twin.expr->range))) << to_string(twin.expr);
    }
  }
}

TEST(IndexAlgebra, WhatAMaskImpliesHoldsWhereverTheMaskDoes) {
  std::mt19937 random(3);
  const Expr size = symbol(0, {1, 3});
  const std::vector<Expr> leaves = {axis(0, 4), axis(1, 6), axis(2, size * 2), size};
  int proofs_by_mask = 0;
  for (int trial = 0; trial < 600; ++trial) {
    const Twin row = random_index(random, leaves, trial % 3), column = random_index(random, leaves, 1);
    const auto width = static_cast<int64_t>(2 + random() % 6), limit = static_cast<int64_t>(random() % 40);
    const Expr offset = row.expr * width + column.expr;
    if (!provably_less_where(offset, limit, in_range(row.expr, 3) & in_range(column.expr, width))) continue;
    proofs_by_mask += offset->range.high >= limit;
    for (int64_t flat = 0; flat < 4 * 6 * 6 * 3; ++flat) {
      const Point point = {flat % 4, flat / 4 % 6, flat / 24 % 6, flat / 144 + 1};
      const int64_t y = row.value(point), x = column.value(point);
      if (point[2] >= 2 * point[3] || y < 0 || y >= 3 || x < 0 || x >= width) continue;
      ASSERT_LT(y * width + x, limit) << to_string(offset);
    }
  }
  EXPECT_GT(proofs_by_mask, 100);
}

TEST(IndexAlgebra, AReshapeAndItsInverseCancel) {
  const Expr batch = symbol(0, {1, 64});
  for (const Shape& shape : {Shape{2, 3, 4, 5}, Shape{batch, 7, 8}, Shape{3, batch, 4}}) {
    const Expr offset = axis(0, element_count(shape));
    EXPECT_EQ(to_string(flatten(unflatten(offset, shape), shape)), "i0");
    const Index axes = axes_over(shape);
    EXPECT_EQ(to_string(unflatten(flatten(axes, shape), shape)), to_string(axes));
  }
}

TEST(IndexAlgebra, ALaneDropsOutOfAnAlignedComparison) {
  EXPECT_EQ(to_string(less(axis(0, 100) * 4 + axis(1, 4), 128)), "(i0 < 32)");
}

TEST(IndexAlgebra, AVariableWithAValueForEachLaneFollowsItsLane) {
  const Expr lane = axis(0, 8);
  const auto in_lane = [](Expr place) { return Expr::intern({Op::kVariable, DType::kIndex, {place}, 3}); };
  EXPECT_EQ(substitute(in_lane(lane) + lane, lane, 2), in_lane(2) + 2);
}

TEST(Intervals, HoldEveryValueOfIntegerOperations) {
  std::mt19937 random(2);
  const Op ops[] = {Op::kAdd, Op::kSub, Op::kMul, Op::kDiv, Op::kRem, Op::kFloorDiv,  Op::kMod,
                    Op::kMin, Op::kMax, Op::kAnd, Op::kOr,  Op::kXor, Op::kShiftLeft, Op::kShiftRight};
  for (int trial = 0; trial < 2000; ++trial) {
    const DType dtype = trial % 2 == 0 ? DType::kI8 : DType::kU8;
    const Op op = ops[random() % std::size(ops)];
    const auto random_range = [&] {
      const int64_t low =
          wrap_to(dtype, static_cast<int64_t>(random() % 256)) / static_cast<int>(1 + random() % 20);
      return Interval{low, std::min<int64_t>(low + random() % 20, highest_integer(dtype))};
    };
    const Interval a = random_range();
    const Interval b = op == Op::kShiftLeft || op == Op::kShiftRight ? Interval{1, 5} : random_range();
    const Expr expr = Expr::intern({op, dtype, {load(0, dtype, {}, a), load(1, dtype, {}, b)}});
    for (int64_t x = a.low; x <= a.high; ++x) {
      for (int64_t y = b.low; y <= b.high; ++y) {
        const int64_t value = apply_op(*expr, std::array{Scalar{.integer = x}, Scalar{.integer = y}}).integer;
        ASSERT_TRUE((Interval{value, value}.within(expr->range)))
            << to_string(expr) << " at " << x << ", " << y;
      }
    }
  }
}

TEST(Casts, AnExplicitNarrowingIsKeptUnlessItChangesNothing) {
  const Expr wide = load(0, DType::kF32, {});
  const Expr narrow = load(0, DType::kF16, {});
  EXPECT_TRUE(cast(cast(wide, DType::kF16), DType::kF32).is(Op::kRound));
  EXPECT_TRUE(cast(cast(narrow, DType::kF32), DType::kF16) == narrow);
  EXPECT_TRUE(cast(narrow, DType::kBF16).is(Op::kRound));
  EXPECT_TRUE(cast(real(2049, DType::kF32), DType::kF16).is_constant(2048));
}

}  // namespace
}  // namespace fusewright
