// What becomes of the sums of a tile.

// The right operand's columns are loaded in such an order that a thread's sums are runs of neighbours.
template <class T>
struct Run {
  static constexpr int kInRow = T::kColumns / 4 / T::kRun;
  static constexpr int kCount = T::kColumnTiles * kInRow * T::kRowTiles * 2;

  int number;
  int thread;

  INLINE int row_tile() const { return number / 2 % T::kRowTiles; }
  INLINE int across() const { return number / 2 / T::kRowTiles; }
  INLINE int column() const { return (across() * 4 + thread % 4) * T::kRun; }
  INLINE int row() const {
    return (thread / 128 * T::kRowTiles + row_tile()) * 64 + thread / 32 % 4 * 16 + number % 2 * 8 +
           thread % 32 / 4;
  }
  template <class All>
  INLINE auto& sum(All& sums, int lane) const {
    const int place = across() % kInRow * T::kRun + lane;
    return sums[row_tile()][across() / kInRow][place / 2 * 4 + number % 2 * 2 + place % 2];
  }
};

// A thread's own sums as a matrix, in which the phases of a column count as further rows.
template <class T>
struct OwnSums {
  static constexpr int kInTile = 2 * T::kRowTiles, kRows = kInTile * T::kColumnTiles;

  static INLINE Run<T> run(int row, int column) {
    return {(row / kInTile * Run<T>::kInRow + column / T::kRun) * kInTile + row % kInTile, int(threadIdx.x)};
  }
  static INLINE int row_in_tile(int row) { return run(row, 0).row(); }
  static INLINE int column_in_tile(int column) { return run(0, column).column() + column % T::kRun; }
  template <class All>
  static INLINE auto& sum(All& sums, int row, int column) {
    return run(row, column).sum(sums, column % T::kRun);
  }
};

template <class T, class Store>
INLINE void finish_in_registers(const Sums<T>& sums, Store store) {
  unrolled<Run<T>::kCount>([&](int number) {
    const Run<T> run{number, int(threadIdx.x)};
    typename T::Sum totals[T::kRun];
    unrolled<T::kRun>([&](int lane) { totals[lane] = run.sum(sums, lane); });
    store(run.row(), run.column(), totals);
  });
}

// A scale is negative if its row's smallest elements lose digits, which matters only to a sum that is itself
// tiny. It is -inf, and the sums are NaN, if the row cannot be split at all. This undoes the scales, and the
// warp makes both kinds of sum again. Halves in TF32 lose no digits, so with those it only makes again the
// sums that are not finite.
template <class T, bool kHasExactZeros, class RowScale, class ColumnScale, class Term>
INLINE void unscale_and_mend(Sums<T>& sums, int depth, RowScale row_scale, ColumnScale column_scale,
                             Term term) {
  static_assert(Run<T>::kCount <= 64);
  const auto for_each_sum = [&](auto visit) {
    float of_rows[2 * T::kRowTiles];
    unrolled<2 * T::kRowTiles>(
        [&](int down) { of_rows[down] = row_scale(Run<T>{down, int(threadIdx.x)}.row()); });
    unrolled<T::kColumns / 4>([&](int column) {
      const int first = column / T::kRun * 2 * T::kRowTiles, lane = column % T::kRun;
      const float of_column = column_scale(Run<T>{first, int(threadIdx.x)}.column() + lane);
      unrolled<2 * T::kRowTiles>([&](int down) {
        visit(first + down, Run<T>{first + down, int(threadIdx.x)}.sum(sums, lane), of_rows[down], of_column);
      });
    });
  };
  int signs = 0;
  for_each_sum([&](int, float& sum, float of_row, float of_column) {
    signs |= bit_cast<int>(of_row) | bit_cast<int>(of_column);
    sum = sum * fabsf(of_row) * fabsf(of_column);
  });
  if (!vote_in_warp(signs < 0)) return;

  const float smallest_sure = 512 * sqrtf(float(depth));
  u64 doubts = 0;
  for_each_sum([&](int number, float sum, float of_row, float of_column) {
    const bool is_sure =
        kIsSame<typename T::Element, tf32>
            ? fabsf(sum) < 0x1p120f
            : fabsf(sum) >= smallest_sure * fabsf(of_row) * fabsf(of_column) || (kHasExactZeros && sum == 0);
    doubts |= u64(!is_sure & (minimum(of_row, of_column) < 0)) << number;
  });
  const int own = threadIdx.x % 32;
  while (const unsigned votes = vote_in_warp(doubts != 0)) {
    const int owner = __ffsll(votes) - 1;
    const Run<T> run{int(exchange_in_warp(__ffsll(doubts) - 1, own ^ owner)), int(threadIdx.x) - own + owner};
    double parts[T::kRun] = {};
#pragma unroll 2
    for (int k = own; k < depth; k += 32)
      unrolled<T::kRun>([&](int lane) { parts[lane] += term(run.row(), run.column() + lane, k); });
    unrolled<T::kRun>([&](int lane) {
      for (int distance = 16; distance > 0; distance /= 2) parts[lane] += exchanged(parts[lane], distance);
      unrolled<Run<T>::kCount>([&](int number) {
        float& sum = Run<T>{number, 0}.sum(sums, lane);
        sum = own == owner && number == run.number ? float(parts[lane]) : sum;
      });
    });
    if (own == owner) doubts &= doubts - 1;
  }
}

template <class T, class Change>
INLINE void change_sums(Sums<T>& sums, Change change) {
  unrolled<T::kColumns / 4>([&](int column) {
    unrolled<OwnSums<T>::kRows>([&](int row) {
      auto& sum = OwnSums<T>::sum(sums, row, column);
      sum = change(OwnSums<T>::column_in_tile(column), sum);
    });
  });
}

// Scaled float16 operands have TF32's digits, but not its range. An element that overflows makes a row of
// sums that are not finite. One that loses digits matters only if all the sums of a row or a column are tiny,
// and it is never rounded to zero, so zeros are exact.
template <class T, class IsUsed>
INLINE bool has_doubts(const Sums<T>& sums, float smallest_sure, IsUsed is_used) {
  using Own = OwnSums<T>;
  const auto size_at = [&](int row, int column) { return fabsf(Own::sum(sums, row, column)); };
  const auto are_sure = [&](float least, float most) { return least >= smallest_sure && most < 0x1p120f; };

  // Nearly always, the first sum of each row and those of one whole row settle it.
  float least = size_at(0, 0), most = least;
  unrolled<T::kColumns / 4>([&](int column) {
    least = minimum(least, size_at(0, column));
    most += size_at(0, column);
  });
  const unsigned quarters = vote_in_warp(is_used(Own::row_in_tile(0)) && are_sure(least, most));
  bool has_rows = false, has_open_rows = false;
  unrolled<Own::kRows>([&](int row) {
    has_rows |= is_used(Own::row_in_tile(row));
    has_open_rows |= is_used(Own::row_in_tile(row)) && !are_sure(size_at(row, 0), size_at(row, 0));
  });
  const bool has_sure_row = (quarters & quarters >> 1 & quarters >> 2 & quarters >> 3 & 0x11111111) != 0;
  if (!vote_in_warp(has_sure_row ? has_open_rows : has_rows)) return false;

  const auto note = [&](float largest, int bit, u64& seen, u64& sure) {
    if (largest != 0) seen |= u64(1) << bit;
    if (are_sure(largest, largest)) sure |= u64(1) << bit;
  };
  float of_rows[Own::kRows] = {};
  u64 seen_columns = 0, sure_columns = 0, seen_rows = 0, sure_rows = 0;
  unrolled<T::kColumns / 4>([&](int column) {
    float largest = 0;
    unrolled<Own::kRows>([&](int row) {
      of_rows[row] = maximum(of_rows[row], size_at(row, column));
      if (is_used(Own::row_in_tile(row))) largest = maximum(largest, size_at(row, column));
    });
    note(largest, column, seen_columns, sure_columns);
  });
  unrolled<Own::kRows>([&](int row) {
    if (is_used(Own::row_in_tile(row))) note(of_rows[row], row, seen_rows, sure_rows);
  });
  for (int distance = 1; distance < 4; distance *= 2) sure_rows |= exchanged(sure_rows, distance);
  for (int distance = 4; distance < 32; distance *= 2) sure_columns |= exchanged(sure_columns, distance);
  return (seen_rows & ~sure_rows) != 0 || (seen_columns & ~sure_columns) != 0;
}

// Lays the sums out in shared memory, a few columns at a time, for an epilogue that reads them in any order.
// `place_of` gives a negative number for a row that only pads the tile.
template <class T, class Place, class Epilogue>
INLINE void finish_in_shared(const Sums<T>& sums, Place place_of, Epilogue epilogue) {
  constexpr int kPieces = T::kColumns / T::kPieceColumns;
  auto* totals = reinterpret_cast<typename T::Sum*>(dynamic_shared_memory() + T::kTotalsOffset);
#pragma unroll 1
  for (int piece = 0; piece < kPieces; ++piece) {
    wait_for_threads(1, T::kWarpgroups * 128);
    unrolled<T::kRowTiles * 2 * T::kColumnTiles>([&](int number) {
      const Run<T> run{number, int(threadIdx.x)};
      const int place = place_of(run.row(), run.across());
      auto* own = totals + place + threadIdx.x % 4 * 2 * T::kTotalsPitch;
      unrolled<kPieces>([&](int candidate) {
        if (candidate != piece || place < 0) return;
        unrolled<T::kPieceColumns / 4>([&](int each) {
          own[(each / 2 * 8 + each % 2) * T::kTotalsPitch] =
              sums[run.row_tile()][run.across()]
                  [candidate * T::kPieceColumns / 2 + each / 2 * 4 + number % 2 * 2 + each % 2];
        });
      });
    });
    wait_for_threads(1, T::kWarpgroups * 128);
    epilogue(piece, totals, int(threadIdx.x));
  }
}
