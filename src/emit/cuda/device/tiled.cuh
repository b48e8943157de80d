// The tiled product, around which a kernel supplies its operands and its epilogue. `T` describes the tiling.
//
// A stage in shared memory holds both operands as chunks, each of them sixteen bytes of depth for every row.
// A step multiplies two chunks of each. Rows are sixteen bytes apart, so a convolution's taps are steps that
// start at different rows of the same chunks. Rows of an operand in panels are eight units apart instead, and
// chunk c of row r lies at c ^ r % 8.

template <class T>
using Sums = typename T::Sum[T::kRowTiles][T::kColumnTiles][T::kColumns / 2];

template <class T>
INLINE char* stage_buffer(int buffer) {
  return dynamic_shared_memory() + buffer * (T::kLeftBytes + T::kRightBytes);
}

template <int kCount, class Body>
INLINE void unrolled(Body body) {
#pragma unroll
  for (int each = 0; each < kCount; ++each) body(each);
}

template <class T>
constexpr int kChunkLanes = 16 / sizeof(typename T::Element);

// Puts one row of a chunk in its place. The low halves of a split operand lie `kToLowHalves` bytes on.
template <class T, int kToLowHalves, class Value>
INLINE void store_operand(char* place, const Value (&values)[kChunkLanes<T>]) {
  using Element = typename T::Element;
  if constexpr (sizeof(Element) == 2) {
    Lanes<u32, 4> high, low;
    unrolled<4>([&](int word) {
      const float first = values[2 * word], second = values[2 * word + 1];
      high[word] = narrow_both<Element>(first, second);
      low[word] = narrow_both<Element>(first - widen(Element{u16(high[word])}),
                                       second - widen(Element{u16(high[word] >> 16)}));
    });
    store_lanes(reinterpret_cast<u32*>(place), high);
    if constexpr (T::kIsSplit) store_lanes(reinterpret_cast<u32*>(place + kToLowHalves), low);
  } else {
    Lanes<Element, kChunkLanes<T>> lanes;
    unrolled<kChunkLanes<T>>([&](int lane) {
      if constexpr (kIsSame<Value, int>) lanes[lane] = Element(values[lane]);
      if constexpr (kIsSame<Element, tf32>) lanes[lane] = narrow<tf32>(values[lane]);
    });
    store_lanes(reinterpret_cast<Element*>(place), lanes);
  }
}

template <int kRowUnits>
INLINE const char* place_in_operand(const char* operand, int chunk_start, int row) {
  return operand + 16 * (kRowUnits == 1 ? chunk_start + row : (chunk_start + row * kRowUnits) ^ (row & 7));
}

// Multiplies with mma.sync, and copies staged operands with cp.async.
template <class T>
struct WarpCores {
  static INLINE int hidden(int stages) { return stages; }
  static INLINE void start() {}
  static INLINE void publish() {}
  static INLINE void wait_for_staged(int, int) {}
  static INLINE void expect_staged(int) {}
  static INLINE void finish(Sums<T>&) {}

  static INLINE void copy_staged(char* to, const void* from, int bytes, int) {
    for (int offset = threadIdx.x * 16; offset < bytes; offset += T::kWarpgroups * 128 * 16)
      copy_or_clear(to + offset, static_cast<const char*>(from) + offset, true);
  }

  template <class Steps>
  static INLINE void multiply(Sums<T>& sums, const char* buffer, Steps steps) {
    const int warp = threadIdx.x / 32;
    const int lane = threadIdx.x % 32;
    Sums<T> here = {};
    steps([&](int column_tile, int left, int between_halves, int right) {
      unsigned a[T::kRowTiles][4];
      unrolled<T::kRowTiles>([&](int tile) {
        const int row = T::first_row(warp / 4 * T::kRowTiles + tile) +
                        (warp % 4 * 2 + lane / 8 % 2) * T::kBetweenEights + lane % 8;
        load_fragments(a[tile],
                       place_in_operand<T::kLeftRowUnits>(buffer, left + lane / 16 * between_halves, row));
      });
      unrolled<(T::kColumns + 8) / 16>([&](int pair) {
        const bool is_whole = 16 * pair + 8 < T::kColumns;
        const int column = 16 * pair + (is_whole ? lane / 16 * 8 : 0) + lane % 8;
        unsigned b[4];
        load_fragments(b, place_in_operand<T::kRightRowUnits>(buffer + T::kLeftBytes,
                                                              right + lane / 8 % 2 * T::kRightPitch, column));
        unrolled<T::kRowTiles>([&](int tile) {
          auto* own = (T::kIsSplit ? here : sums)[tile][column_tile] + 8 * pair;
          multiply_fragments<typename T::Element>(own, a[tile], b[0], b[1]);
          if (is_whole) multiply_fragments<typename T::Element>(own + 4, a[tile], b[2], b[3]);
        });
      });
    });
    if constexpr (T::kIsSplit) {
      unrolled<T::kRowTiles>([&](int tile) {
        unrolled<T::kColumns / 2>([&](int each) { sums[tile][0][each] += here[tile][0][each]; });
      });
    }
  }
};

// A staged operand is a function that gives a stage's address. Any other is one that fills a buffer.
template <class T, class Cores, class Left, class Right>
INLINE void copy_staged_operands(int tile, int stage, int buffer, Left left, Right right) {
  if constexpr (T::kLeftIsStaged || T::kRightIsStaged) Cores::expect_staged(buffer);
  char* to = stage_buffer<T>(buffer);
  if constexpr (T::kLeftIsStaged) Cores::copy_staged(to, left(tile, stage), T::kLeftBytes, buffer);
  if constexpr (T::kRightIsStaged)
    Cores::copy_staged(to + T::kLeftBytes, right(tile, stage), T::kRightBytes, buffer);
}

template <class T, class Left, class Right>
INLINE void fill_other_operands(int tile, int stage, int buffer, int thread, Left left, Right right) {
  if constexpr (!T::kLeftIsStaged) left(tile, stage, stage_buffer<T>(buffer), thread);
  if constexpr (!T::kRightIsStaged) right(tile, stage, stage_buffer<T>(buffer) + T::kLeftBytes, thread);
}

// A block does one tile, and all its threads both load and multiply. Other blocks fill the gaps.
template <class T, class Cores, class Stages, class Left, class Right, class Steps, class Finish>
INLINE void multiply_in_lockstep(Stages stages_of, Left left, Right right, Steps steps, Finish finish) {
  constexpr int kAhead = T::kStages > 1 ? T::kStages - 1 : 1;
  const int tile = blockIdx.x;
  const int stages = Cores::hidden(stages_of(tile));
  Cores::start();
#pragma unroll 1
  for (int stage = 0; stage < kAhead; ++stage) {
    if (stage < stages) {
      copy_staged_operands<T, Cores>(tile, stage, stage, left, right);
      fill_other_operands<T>(tile, stage, stage, threadIdx.x, left, right);
    }
    commit_copies();
  }
  Sums<T> sums = {};
#pragma unroll 1
  for (int stage = 0; stage < stages; ++stage) {
    const int next = stage + kAhead;
    const bool loads = T::kStages > 1 && next < stages;
    wait_for_copy_groups<kAhead - 1>();
    Cores::publish();
    __syncthreads();
    if (loads) copy_staged_operands<T, Cores>(tile, next, next % T::kStages, left, right);
    Cores::wait_for_staged(stage % T::kStages, stage / T::kStages % 2);
    Cores::multiply(sums, stage_buffer<T>(stage % T::kStages), steps);
    if (loads) fill_other_operands<T>(tile, next, next % T::kStages, threadIdx.x, left, right);
    commit_copies();
    Cores::finish(sums);
  }
  finish(tile, sums);
}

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
// tiny. It is -inf, and the sums are NaN, if the row cannot be split at all. The warp makes both kinds again.
template <class T, bool kHasExactZeros, class RowScale, class ColumnScale, class Term, class Store>
INLINE void finish_split(const Sums<T>& sums, int depth, RowScale row_scale, ColumnScale column_scale,
                         Term term, Store store) {
  static_assert(Run<T>::kCount <= 64);
  float of_rows[2 * T::kRowTiles];
  int signs = 0;
  unrolled<2 * T::kRowTiles>([&](int number) {
    of_rows[number] = row_scale(Run<T>{number, int(threadIdx.x)}.row());
    signs |= bit_cast<int>(of_rows[number]);
  });
  unrolled<Run<T>::kInRow>([&](int across) {
    float of_columns[T::kRun];
    unrolled<T::kRun>([&](int lane) {
      of_columns[lane] = column_scale(Run<T>{across * 2 * T::kRowTiles, int(threadIdx.x)}.column() + lane);
      signs |= bit_cast<int>(of_columns[lane]);
    });
    unrolled<2 * T::kRowTiles>([&](int down) {
      const Run<T> run{across * 2 * T::kRowTiles + down, int(threadIdx.x)};
      float totals[T::kRun];
      unrolled<T::kRun>([&](int lane) {
        totals[lane] = run.sum(sums, lane) * fabsf(of_rows[down]) * fabsf(of_columns[lane]);
      });
      store(run.row(), run.column(), totals);
    });
  });
  if (!vote_in_warp(signs < 0)) return;

  // Marks the runs that hold a tiny sum, or a NaN. Few do, so only their scales are looked at again.
  const float smallest_sure = 512 * sqrtf(float(depth));
  u64 doubts = 0;
  unrolled<Run<T>::kCount>([&](int number) {
    const Run<T> run{number, int(threadIdx.x)};
    float least = smallest_sure;
    unrolled<T::kRun>([&](int lane) {
      if (!kHasExactZeros || run.sum(sums, lane) != 0) least = minimum(least, fabsf(run.sum(sums, lane)));
    });
    doubts |= u64(!(least >= smallest_sure)) << number;
  });
  for (u64 left = doubts; left != 0; left &= left - 1) {
    const Run<T> run{__ffsll(left) - 1, int(threadIdx.x)};
    const float of_row = row_scale(run.row());
    bool is_lossy = false;
    unrolled<T::kRun>([&](int lane) {
      const float of_column = column_scale(run.column() + lane);
      is_lossy |= minimum(of_row, of_column) < 0 && of_row * of_column != 0;
    });
    doubts ^= u64(!is_lossy) << run.number;
  }

  const int own = threadIdx.x % 32;
  while (const unsigned votes = vote_in_warp(doubts != 0)) {
    const int owner = __ffsll(votes) - 1;
    const Run<T> run{int(exchange_in_warp(__ffsll(doubts) - 1, own ^ owner)), int(threadIdx.x) - own + owner};
    double parts[T::kRun] = {};
#pragma unroll 4
    for (int k = own; k < depth; k += 32)
      unrolled<T::kRun>([&](int lane) { parts[lane] += term(run.row(), run.column() + lane, k); });
    float totals[T::kRun];
    unrolled<T::kRun>([&](int lane) {
      for (int distance = 16; distance > 0; distance /= 2) parts[lane] += exchanged(parts[lane], distance);
      totals[lane] = float(parts[lane]);
    });
    if (own != owner) continue;
    store(run.row(), run.column(), totals);
    doubts &= doubts - 1;
  }
}

// Scaled float16 operands have TF32's digits, but not its range. An element that overflows makes sums that
// are not finite. One that loses digits matters only if all the sums of a row or a column are tiny, and it is
// never rounded to zero, so zeros are exact. This undoes the scales, and says whether any sum is in doubt.
template <class T, class IsUsed, class Scale>
INLINE bool unscale_and_doubt(Sums<T>& sums, float smallest_sure, IsUsed is_used, Scale scale_of) {
  constexpr int kRows = 2 * T::kRowTiles;
  const auto note = [&](float largest, int bit, u64& seen, u64& sure) {
    if (largest != 0) seen |= u64(1) << bit;
    if (largest >= smallest_sure && largest < 0x1p120f) sure |= u64(1) << bit;
  };
  float of_rows[T::kColumnTiles][kRows] = {};
  u64 seen_columns = 0, sure_columns = 0, seen_rows = 0, sure_rows = 0;
  unrolled<T::kColumns / 4>([&](int column) {
    const int lane = column % T::kRun;
    const float scale = scale_of(Run<T>{column / T::kRun * kRows, int(threadIdx.x)}.column() + lane);
    float largest = 0;
    unrolled<T::kColumnTiles * kRows>([&](int each) {
      const Run<T> run{(each / kRows * Run<T>::kInRow + column / T::kRun) * kRows + each % kRows,
                       int(threadIdx.x)};
      float& sum = run.sum(sums, lane);
      of_rows[each / kRows][each % kRows] = maximum(of_rows[each / kRows][each % kRows], fabsf(sum));
      if (is_used(run.row())) largest = maximum(largest, fabsf(sum));
      sum *= scale;
    });
    note(largest, column, seen_columns, sure_columns);
  });
  unrolled<T::kColumnTiles * kRows>([&](int each) {
    if (is_used(Run<T>{each % kRows, int(threadIdx.x)}.row()))
      note(of_rows[each / kRows][each % kRows], each, seen_rows, sure_rows);
  });
  if (!vote_in_warp(seen_columns != sure_columns || seen_rows != sure_rows)) return false;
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
