// Stands in for emit/cuda/device/hopper.cuh. A bulk copy lands at once and a multiplication reads its
// operands only when it is waited for, so that a buffer which is reused too early gives a wrong result.

struct Barrier {
  short arrivals;
  short missing;
  int bytes : 31;
  unsigned parity : 1;

  void start(int count) { *this = {short(count), short(count), 0, 0}; }
  void arrive() { count(1, 0); }
  void arrive_expecting(int expected) { count(1, expected); }

  void arrive_after_copies() {
    commit_copies();
    wait_for_copy_groups<0>();
    arrive();
  }

  void wait(int ended) {
    while (parity == ended) shim::yield();
  }

  void count(int arrived, int expected) {
    ++shim::block.progress;
    missing -= arrived;
    bytes += expected;
    if (missing < 0) abort();
    if (missing == 0 && bytes == 0) *this = {arrivals, arrivals, 0, parity ^ 1u};
  }
};

inline void copy_in_bulk(void* to, const void* from, int bytes, Barrier& barrier) {
  if ((long(to) | long(from) | bytes) % 16 != 0) abort();
  memcpy(to, from, bytes);
  barrier.count(0, -bytes);
}

inline void prefetch_in_bulk(const void* from, int bytes) {
  if ((long(from) | bytes) % 16 != 0) abort();
}

inline void publish_shared_memory() {}

// clang-format off
template <int kCount> void keep_registers() {}
template <int kCount> void take_registers() {}
template <class Sum> void pin(Sum&) {}
// clang-format on

inline u64 describe_operand(const void* first, int between_halves, int between_eights) {
  const long offset = static_cast<const char*>(first) - shim::block.shared;
  if (offset % 16 != 0) abort();
  return u64(between_eights) << 32 | (offset / 16 + (between_halves << 16));
}

namespace shim {

struct Multiplication {
  void (*run)(const Multiplication&);
  void* sums;
  u64 left;
  u64 right;
  bool adds;
  int group;
};

struct MultiplicationQueue {
  Multiplication pending[512];
  int first;
  int end;
  int groups;
};

static thread_local MultiplicationQueue multiplication_queues[kMostThreads / 2];

inline SixteenBytes half_of_row(u64 operand, int row, int half) {
  const bool is_swizzled = operand >> 62 == 1;
  const long unit = (operand & 0x3fff) + row / 8 * (operand >> 32 & 0x3fff) +
                    (is_swizzled ? half + row % 8 * 8 : half * (operand >> 16 & 0x3fff) + row % 8);
  return reinterpret_cast<const SixteenBytes*>(block.shared)[is_swizzled ? unit ^ (unit >> 3 & 7) : unit];
}

template <class Element, class Sum, int kCount>
void multiply_now(const Multiplication& work) {
  const int thread = threadIdx.x % 128;
  for (int each = 0; each < kCount; ++each) {
    Sum& own = static_cast<Sum*>(work.sums)[each];
    double sum = work.adds ? own : 0;
    for (int half = 0; half < 2; ++half) {
      const SixteenBytes a =
          half_of_row(work.left, thread / 32 * 16 + thread % 32 / 4 + each / 2 % 2 * 8, half);
      const SixteenBytes b = half_of_row(work.right, each / 4 * 8 + thread % 4 * 2 + each % 2, half);
      for (int word = 0; word < 4; ++word) sum += multiply_words<Element>(a.words[word], b.words[word]);
    }
    own = Sum(sum);
  }
}

template <class Element, int kCount>
void multiply_fragments_now(const Multiplication& work) {
  memcpy(block.exchanged[threadIdx.x], reinterpret_cast<const void*>(work.left), 16);
  wait_for_warp();
  const auto* row_owners = block.exchanged + threadIdx.x / 4 * 4;
  for (int each = 0; each < kCount; ++each) {
    double sum = static_cast<float*>(work.sums)[each];
    for (int word = 0; word < 8; ++word) {
      const SixteenBytes b = half_of_row(work.right, each / 4 * 8 + threadIdx.x % 4 * 2 + each % 2, word / 4);
      sum += multiply_words<Element>(row_owners[word % 4][word / 4 * 2 + each / 2 % 2], b.words[word % 4]);
    }
    static_cast<float*>(work.sums)[each] = sum;
  }
  wait_for_warp();
}

inline void start_multiplication(void (*run)(const Multiplication&), void* sums, u64 left, u64 right,
                                 bool adds) {
  MultiplicationQueue& queue = multiplication_queues[threadIdx.x];
  if (queue.end - queue.first == 512) abort();
  queue.pending[queue.end++ % 512] = {run, sums, left, right, adds, queue.groups};
}

}  // namespace shim

inline void begin_multiplying() {}

inline void commit_multiplying() { ++shim::multiplication_queues[threadIdx.x].groups; }

template <int kPending>
void wait_for_multiplying() {
  shim::MultiplicationQueue& queue = shim::multiplication_queues[threadIdx.x];
  for (; queue.first < queue.end && queue.pending[queue.first % 512].group < queue.groups - kPending;
       ++queue.first)
    queue.pending[queue.first % 512].run(queue.pending[queue.first % 512]);
  shim::wait_for_warp();
}

template <class Element, class Sum, int kCount>
void multiply_operands(Sum (&sums)[kCount], u64 left, u64 right, int adds) {
  shim::start_multiplication(shim::multiply_now<Element, Sum, kCount>, sums, left, right, adds != 0);
}

template <class Element, int kCount>
void multiply_from_registers(float (&sums)[kCount], const unsigned (&left)[4], u64 right) {
  shim::start_multiplication(shim::multiply_fragments_now<Element, kCount>, sums, u64(left), right, true);
}
