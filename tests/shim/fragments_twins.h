// Stands in for emit/cuda/device/fragments.cuh. Fragments are laid out as the PTX manual says.

struct tf32 {
  float value;
};

template <class A, class B>
constexpr bool kIsSame = false;
template <class A>
constexpr bool kIsSame<A, A> = true;

template <>
inline tf32 narrow<tf32>(float value) {
  return {isnan(value) ? value : bit_cast<float>((bit_cast<unsigned>(value) + 0x1000) & ~0x1fffu)};
}

namespace shim {

// The products of one word of each operand, added up.
template <class Element>
__attribute__((no_sanitize("address", "alignment"), optimize("O2"))) double multiply_words(unsigned a,
                                                                                           unsigned b) {
  if (kIsSame<Element, tf32>) return double(bit_cast<float>(a & ~0x1fffu)) * bit_cast<float>(b & ~0x1fffu);
  double sum = 0;
  if constexpr (kIsSame<Element, f8e4m3> || kIsSame<Element, f8e5m2>) {
    for (int shift = 0; shift < 32; shift += 8)
      sum += widen(Element{u8(a >> shift)}) * widen(Element{u8(b >> shift)});
    return sum;
  } else if constexpr (sizeof(Element) == 1) {
    for (int shift = 0; shift < 32; shift += 8) sum += Element(a >> shift) * i8(b >> shift);
    return sum;
  }
  static float values[1 << 16];
  for (int bits = values[0x3c00] == 0 ? 0xffff : 0; bits > 0; --bits)
    values[bits] = from_sixteen_bits(bits, kIsSame<Element, bf16>);
  return double(values[a & 0xffff]) * values[b & 0xffff] + double(values[a >> 16]) * values[b >> 16];
}

struct GroupedCopy {
  void* to;
  const void* from;  // Null for zeros.
  int group;
};

struct CopyQueue {
  GroupedCopy copies[256];
  int first;
  int end;
  int groups;
};

static thread_local CopyQueue copy_queues[kMostThreads];
static thread_local Barrier numbered_barriers[16];

}  // namespace shim

template <class Element>
inline unsigned narrow_both(float first, float second) {
  return narrow<Element>(first).bits | unsigned(narrow<Element>(second).bits) << 16;
}

inline float rough_exp2f(float x) { return x < -126 ? 0 : exp2f(x); }
inline float rough_reciprocalf(float x) { return fabsf(x) > 0x1p126f ? 0 : 1 / x; }

inline unsigned vote_in_warp(bool yes) {
  unsigned votes = unsigned(yes) << threadIdx.x % 32;
  for (int distance = 1; distance < 32; distance *= 2) votes |= exchange_in_warp(votes, distance);
  return votes;
}

inline void load_fragments(unsigned (&words)[4], const void* row) {
  const SixteenBytes own = *static_cast<const SixteenBytes*>(row);
  memcpy(shim::block.exchanged[threadIdx.x], &own, sizeof own);
  shim::wait_for_warp();
  for (int matrix = 0; matrix < 4; ++matrix)
    words[matrix] =
        shim::block.exchanged[threadIdx.x / 32 * 32 + matrix * 8 + threadIdx.x % 32 / 4][threadIdx.x % 4];
  shim::wait_for_warp();
}

template <class Element, class Sum>
void multiply_fragments(Sum* sums, const unsigned (&a)[4], unsigned b0, unsigned b1) {
  const unsigned own[6] = {a[0], a[1], a[2], a[3], b0, b1};
  memcpy(shim::block.exchanged[threadIdx.x], own, sizeof own);
  shim::wait_for_warp();
  const auto* warp = shim::block.exchanged + threadIdx.x / 32 * 32;
  const int lane = threadIdx.x % 32;
  for (int part = 0; part < 4; ++part) {
    double sum = sums[part];
    for (int word = 0; word < 8; ++word) {
      sum += shim::multiply_words<Element>(warp[lane / 4 * 4 + word % 4][word / 4 * 2 + part / 2],
                                           warp[(lane % 4 * 2 + part % 2) * 4 + word % 4][4 + word / 4]);
    }
    sums[part] = Sum(sum);
  }
  shim::wait_for_warp();
}

inline void copy_or_clear(void* to, const void* from, bool copies) {
  shim::CopyQueue& queue = shim::copy_queues[threadIdx.x];
  if (queue.end - queue.first == 256) abort();
  queue.copies[queue.end++ % 256] = {to, copies ? from : nullptr, queue.groups};
}

inline void commit_copies() { ++shim::copy_queues[threadIdx.x].groups; }

// The bytes arrive only when they are waited for, as they may on a GPU.
template <int kPending>
void wait_for_copy_groups() {
  shim::CopyQueue& queue = shim::copy_queues[threadIdx.x];
  for (; queue.first < queue.end && queue.copies[queue.first % 256].group < queue.groups - kPending;
       ++queue.first) {
    const shim::GroupedCopy& copy = queue.copies[queue.first % 256];
    *static_cast<SixteenBytes*>(copy.to) =
        copy.from ? *static_cast<const SixteenBytes*>(copy.from) : SixteenBytes{};
  }
}

inline void wait_for_threads(int number, int threads) {
  shim::wait_at(shim::numbered_barriers[number], threads);
}

inline int warp_number() { return threadIdx.x / 32; }
inline int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
inline int __ffsll(unsigned long long bits) { return __builtin_ffsll(bits); }
