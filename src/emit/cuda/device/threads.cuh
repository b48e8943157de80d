// Vector accesses, and reductions and scans across a block's threads.

INLINE float widen(f16 narrow) { return from_half(narrow.bits); }

// clang-format off
template <> INLINE f16 narrow<f16>(float value) { return {to_half(value)}; }
template <> INLINE bf16 narrow<bf16>(float value) { return {to_bfloat(value)}; }
template <> INLINE float minimum<float>(float a, float b) { return min_or_nan(a, b); }
template <> INLINE float maximum<float>(float a, float b) { return max_or_nan(a, b); }
// clang-format on

// Neighbouring elements that move in as few instructions as can be.
template <class T, int kLanes>
struct alignas(sizeof(T) * kLanes < 16 ? sizeof(T) * kLanes : 16) Lanes {
  T elements[kLanes];

  INLINE T& operator[](int lane) { return elements[lane]; }
  INLINE T operator[](int lane) const { return elements[lane]; }
};

// Lanes are moved as whole words, or the compiler may split them into elements.
template <int kBytes>
struct alignas(kBytes < 16 ? kBytes : 16) Words {
  u32 words[kBytes / 4];
};

// clang-format off
template <> struct Words<2> { u16 word; };
template <> struct Words<1> { u8 word; };
// clang-format on

template <int kLanes, class T>
INLINE Lanes<T, kLanes> load_lanes(const T* first, bool mask = true) {
  Words<sizeof(T) * kLanes> words = {};
  if (mask) words = *reinterpret_cast<const decltype(words)*>(first);
  return bit_cast<Lanes<T, kLanes>>(words);
}

template <int kLanes, class T>
INLINE void store_lanes(T* first, Lanes<T, kLanes> lanes) {
  *reinterpret_cast<Words<sizeof lanes>*>(first) = bit_cast<Words<sizeof lanes>>(lanes);
}

// The state of the warp's thread whose number differs in these bits.
template <class State>
INLINE State exchanged(State state, int lane_mask) {
  struct Parts {
    u32 words[sizeof(State) / 4];
  } other = bit_cast<Parts>(state);
#pragma unroll
  for (u32& word : other.words) word = exchange_in_warp(word, lane_mask);
  return bit_cast<State>(other);
}

// Combines the states of the threads that share a row, and gives each of them the result.
template <int kRowThreads, int kColumnThreads, bool kColumnsAreNeighbours, class State, class Combine>
INLINE State combine_across_columns(State state, Combine combine) {
  constexpr int kStride = kColumnsAreNeighbours ? 1 : kRowThreads;
  constexpr int kWithinWarp = kStride >= 32                   ? 1
                              : kColumnThreads * kStride < 32 ? kColumnThreads
                                                              : 32 / kStride;
#pragma unroll
  for (int distance = kWithinWarp / 2; distance > 0; distance /= 2)
    state = combine(state, exchanged(state, distance * kStride));
  if constexpr (kWithinWarp < kColumnThreads) {
    constexpr int kParts = kColumnThreads / kWithinWarp;
    __shared__ State parts[kParts][kRowThreads];
    const int row = kColumnsAreNeighbours ? threadIdx.x / kColumnThreads : threadIdx.x % kRowThreads;
    const int column = kColumnsAreNeighbours ? threadIdx.x % kColumnThreads : threadIdx.x / kRowThreads;
    if (column % kWithinWarp == 0) parts[column / kWithinWarp][row] = state;
    __syncthreads();
    state = parts[0][row];
#pragma unroll
    for (int part = 1; part < kParts; ++part) state = combine(state, parts[part][row]);
    if (!kColumnsAreNeighbours) __syncthreads();  // The next lane's call uses the same memory.
  }
  return state;
}

// Gives `total` combined with the states of the row's earlier threads, and combines all of them into `total`.
template <int kRowThreads, int kColumnThreads, class State, class Combine>
INLINE State scan_across_columns(State state, State& total, Combine combine) {
  State before = total;
#pragma unroll
  for (int distance = 1; distance < kColumnThreads && distance < 32; distance *= 2) {
    const State other = exchanged(state, distance);
    if (threadIdx.x & distance) before = combine(before, other);
    state = combine(state, other);
  }
  if constexpr (kColumnThreads > 32) {
    __shared__ State parts[kRowThreads][kColumnThreads / 32];
    const int row = threadIdx.x / kColumnThreads;
    const int warp = threadIdx.x % kColumnThreads / 32;
    if (threadIdx.x % 32 == 0) parts[row][warp] = state;
    __syncthreads();
    state = parts[row][0];
#pragma unroll
    for (int part = 1; part < kColumnThreads / 32; ++part) {
      if (part == warp) before = combine(before, state);
      state = combine(state, parts[row][part]);
    }
    __syncthreads();
  }
  total = combine(total, state);
  return before;
}

// clang-format off
template <class T> INLINE void min_atomically(T* place, T value) { atomicMin(place, value); }
template <class T> INLINE void max_atomically(T* place, T value) { atomicMax(place, value); }
template <class T> INLINE void sum_atomically(T* place, T value) { atomicAdd(place, value); }
template <> INLINE void sum_atomically(i64* place, i64 value) { atomicAdd(reinterpret_cast<u64*>(place), u64(value)); }
// clang-format on
