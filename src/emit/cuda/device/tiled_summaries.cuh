// Reductions within a tile. A team is those threads of a warp that differ only in the bits from kNear up to
// kFar. Each brings some values, and a bit for each that says whether it counts. All of them get the result.

// Through one half, since ptxas can run out of predicates when it tests seven or more bits of 64 at once.
INLINE bool has_bit(u64 bits, int which) { return unsigned(bits >> (which & 32)) >> (which & 31) & 1; }

template <class Monoid, int kNear, int kFar>
struct PlainTeam {
  u64 inside;

  template <int kCount>
  INLINE Lanes<float, 1> summary(const float (&values)[kCount]) const {
    float result = Monoid::identity();
    unrolled<kCount>(
        [&](int each) { result = has_bit(inside, each) ? Monoid::combine(result, values[each]) : result; });
#pragma unroll
    for (int distance = kNear; distance < kFar; distance *= 2)
      result = Monoid::combine(result, exchanged(result, distance));
    return {result};
  }
};

// Gives an element of moments_monoid() in ir/monoid.h. Deviations from one of the values themselves keep
// their digits however far from zero those lie.
template <int kNear, int kFar>
struct MomentsTeam {
  u64 inside;
  float count;
  float share;
  int to_first;

  INLINE MomentsTeam(u64 inside) : inside(inside), count(__popcll(inside)) {
    const int own = threadIdx.x % 32;
    unsigned members = 1u << (own & ~(kFar - kNear));
#pragma unroll
    for (int distance = kNear; distance < kFar; distance *= 2) {
      members |= members << distance;
      count += exchanged(count, distance);
    }
    const unsigned votes = vote_in_warp(inside != 0) & members;
    to_first = votes != 0 ? own ^ (__ffsll(votes) - 1) : 0;
    share = count > 0 ? 1 / count : 0;
  }

  template <int kCount>
  INLINE Lanes<float, 4> summary(const float (&values)[kCount]) const {
    float first = 0, sum = 0, squares = 0;
    unrolled<kCount>(
        [&](int each) { first = has_bit(inside, kCount - 1 - each) ? values[kCount - 1 - each] : first; });
    first = exchanged(first, to_first);
    unrolled<kCount>([&](int each) {
      const float deviation = has_bit(inside, each) ? values[each] - first : 0;
      sum += deviation;
      squares += deviation * deviation;
    });
#pragma unroll
    for (int distance = kNear; distance < kFar; distance *= 2) {
      sum += exchanged(sum, distance);
      squares += exchanged(squares, distance);
    }
    const float step = sum * share, mean = first + step;
    return {count, mean, (first - mean) + step, maximum(squares - sum * step, 0.0f)};
  }
};

// Each warp has a result for each column, whose phases count as further rows.
template <class T, class Team, class IsInside, class Operand, class Keep>
INLINE void summarise_columns(const Sums<T>& sums, IsInside is_inside, Operand operand, Keep keep) {
  using Own = OwnSums<T>;
  u64 inside = 0;
  unrolled<Own::kRows>(
      [&](int row) { inside |= u64(is_inside(Own::row_in_tile(row), Own::run(row, 0).column())) << row; });
  const Team team{inside};
  unrolled<T::kColumns / 4>([&](int column) {
    float values[Own::kRows];
    unrolled<Own::kRows>([&](int row) {
      const Run<T> run = Own::run(row, column);
      values[row] = operand(run.row(), run.column() + column % T::kRun, Own::sum(sums, row, column));
    });
    const auto result = team.summary(values);
    if (threadIdx.x % 32 < 4) keep(threadIdx.x / 32, Own::column_in_tile(column), result);
  });
}

template <class T, class Team, class IsInside, class Operand, class Keep>
INLINE void summarise_rows(const Sums<T>& sums, IsInside is_inside, Operand operand, Keep keep) {
  unrolled<2 * T::kRowTiles>([&](int down) {
    u64 inside = 0;
    float values[T::kColumns / 4];
    unrolled<T::kColumns / 4>([&](int each) {
      const Run<T> run{each / T::kRun * 2 * T::kRowTiles + down, int(threadIdx.x)};
      const int lane = each % T::kRun;
      inside |= u64(is_inside(run.row(), run.column() + lane)) << each;
      values[each] = operand(run.row(), run.column() + lane, run.sum(sums, lane));
    });
    const auto result = Team{inside}.summary(values);
    if (threadIdx.x % 4 == 0) keep(Run<T>{down, int(threadIdx.x)}.row(), 0, result);
  });
}
