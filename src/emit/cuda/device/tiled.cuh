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
      if constexpr (!kIsSame<Value, int>) lanes[lane] = narrow<Element>(values[lane]);
    });
    store_lanes(reinterpret_cast<Element*>(place), lanes);
    if constexpr (T::kIsSplit) {
      unrolled<4>([&](int lane) { lanes[lane] = narrow<tf32>(values[lane] - lanes[lane].value); });
      store_lanes(reinterpret_cast<Element*>(place + kToLowHalves), lanes);
    }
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
  static INLINE void drain(Sums<T>&) {}

  static INLINE void copy_staged(char* to, const void* from, int bytes, int) {
    for (int offset = threadIdx.x * 16; offset < bytes; offset += T::kWarpgroups * 128 * 16)
      copy_or_clear(to + offset, static_cast<const char*>(from) + offset, true);
  }

  static INLINE void multiply_step(Sums<T>& sums, const unsigned (&a)[T::kRowTiles][4], const char* buffer,
                                   int column_tile, int right) {
    const int lane = threadIdx.x % 32;
    unrolled<(T::kColumns + 8) / 16>([&](int pair) {
      const bool is_whole = 16 * pair + 8 < T::kColumns;
      const int column = 16 * pair + (is_whole ? lane / 16 * 8 : 0) + lane % 8;
      unsigned b[4];
      load_fragments(b, place_in_operand<T::kRightRowUnits>(buffer + T::kLeftBytes,
                                                            right + lane / 8 % 2 * T::kRightPitch, column));
      unrolled<T::kRowTiles>([&](int tile) {
        auto* own = sums[tile][column_tile] + 8 * pair;
        multiply_fragments<typename T::Element>(own, a[tile], b[0], b[1]);
        if (is_whole) multiply_fragments<typename T::Element>(own + 4, a[tile], b[2], b[3]);
      });
    });
  }

  // Four steps whose left operand is in registers.
  template <class RightOf>
  static INLINE void multiply_batch(Sums<T>& sums, unsigned (*a)[T::kRowTiles][4], const char* buffer,
                                    RightOf right_of) {
    unrolled<4>([&](int step) { multiply_step(sums, a[step], buffer, 0, right_of(step)); });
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
      multiply_step(T::kIsSplit ? here : sums, a, buffer, column_tile, right);
    });
    if constexpr (T::kIsSplit) {
      unrolled<T::kRowTiles>([&](int tile) {
        unrolled<T::kColumns / 2>([&](int each) { sums[tile][0][each] += here[tile][0][each]; });
      });
    }
  }
};

template <class T, class Cores, class Steps>
INLINE void multiply_stage(Sums<T>& sums, int buffer, Steps steps) {
  if constexpr (T::kCodeBits > 0) {
    steps.template multiply<Cores>(sums, stage_buffer<T>(buffer));
  } else {
    Cores::multiply(sums, stage_buffer<T>(buffer), steps);
  }
}

// A staged operand is a function that gives a stage's address, or that starts the copy engine if it is
// mapped. Any other is one that fills a buffer.
template <class T, class Cores, class Left, class Right>
INLINE void copy_staged_operands(int tile, int stage, int buffer, Left left, Right right) {
  if constexpr (T::kLeftIsStaged || T::kRightIsStaged) Cores::expect_staged(buffer);
  char* to = stage_buffer<T>(buffer);
  if constexpr (T::kLeftIsMapped) {
    left(tile, stage, to, Cores::filled(buffer));
  } else if constexpr (T::kLeftIsStaged) {
    Cores::copy_staged(to, left(tile, stage), T::kStagedLeftBytes, buffer);
  }
  if constexpr (T::kRightIsMapped) {
    right(tile, stage, to + T::kLeftBytes, Cores::filled(buffer));
  } else if constexpr (T::kRightIsStaged) {
    Cores::copy_staged(to + T::kLeftBytes, right(tile, stage), T::kRightBytes, buffer);
  }
}

template <class T, class Left, class Right>
INLINE void copy_by_threads(int tile, int stage, int buffer, int thread, Left left, Right right) {
  char* to = stage_buffer<T>(buffer);
  if constexpr (!T::kLeftIsStaged && !T::kLeftIsComputed) left(tile, stage, to, thread);
  if constexpr (!T::kRightIsStaged && !T::kRightIsComputed) right(tile, stage, to + T::kLeftBytes, thread);
}

// Whether or not the stage is wanted, this calls `meanwhile` once, while the first loads are on their way.
template <class T, class Left, class Right, class Work>
INLINE void fill_computed_operands(int tile, int stage, int buffer, int thread, Left left, Right right,
                                   bool is_wanted, Work meanwhile) {
  char* to = stage_buffer<T>(buffer);
  if constexpr (T::kLeftIsComputed) {
    left(tile, stage, to, thread, is_wanted, meanwhile);
    if constexpr (T::kRightIsComputed) right(tile, stage, to + T::kLeftBytes, thread, is_wanted, [] {});
  } else if constexpr (T::kRightIsComputed) {
    right(tile, stage, to + T::kLeftBytes, thread, is_wanted, meanwhile);
  } else {
    meanwhile();
  }
}

// A block does one tile, and all its threads both load and multiply. Other blocks fill the gaps. Copies run
// as far ahead as there are buffers, and computed operands one stage.
template <class T, class Cores, class Stages, class Left, class Right, class Steps, class Finish>
INLINE void multiply_in_lockstep(Stages stages_of, Left left, Right right, Steps steps, Finish finish) {
  constexpr int kAhead = T::kStages > 1 ? T::kStages - 1 : 1;
  const int tile = blockIdx.x;
  const int stages = Cores::hidden(stages_of(tile));
  const auto copy = [&](int stage) {
    if (stage < stages) {
      copy_staged_operands<T, Cores>(tile, stage, stage % T::kStages, left, right);
      copy_by_threads<T>(tile, stage, stage % T::kStages, threadIdx.x, left, right);
    }
    commit_copies();
  };
  Cores::start();
#pragma unroll 1
  for (int stage = 0; stage < kAhead; ++stage) copy(stage);
  fill_computed_operands<T>(tile, 0, 0, threadIdx.x, left, right, stages > 0, [] {});
  Sums<T> sums = {};
#pragma unroll 1
  for (int stage = 0; stage < stages; ++stage) {
    wait_for_copy_groups<kAhead - 1>();
    Cores::publish();
    __syncthreads();
    if (T::kStages > 1) copy(stage + kAhead);
    fill_computed_operands<T>(tile, stage + 1, (stage + 1) % T::kStages, threadIdx.x, left, right,
                              T::kStages > 1 && stage + 1 < stages, [&] {
                                Cores::wait_for_staged(stage % T::kStages, stage / T::kStages % 2);
                                multiply_stage<T, Cores>(sums, stage % T::kStages, steps);
                              });
    if (!T::kDrainsEachStage) Cores::drain(sums);
  }
  finish(tile, sums);
}
