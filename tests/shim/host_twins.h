// Stands in for emit/cuda/device/platform.cuh, so that emitted CUDA runs on the host with a fiber per thread.
// The blocks of a cluster each get a real thread.

#include <math.h>
#include <pthread.h>
#include <sanitizer/asan_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <utility>

#define INLINE inline
#define KERNEL(...) static
#define CLUSTER_KERNEL(...) static
#define __shared__ static thread_local

namespace shim {

constexpr int kMostThreads = 1024;
constexpr size_t kStackBytes = 64 << 10;

struct Index {
  unsigned x;
};

struct Barrier {
  int waiting;
  unsigned round;
};

struct Copy {
  int thread;
  void* to;
  const void* from;
};

struct Block {
  void (*body)(void*);
  void* closure;
  int threads;
  int started;
  int finished;
  unsigned progress;  // Counts whatever may unblock a thread, to tell a deadlock.
  char* shared;
  Barrier whole;
  Barrier warps[kMostThreads / 32];
  unsigned exchanged[kMostThreads][6];
  Copy copies[1 << 16];
  int copy_count;
};

struct Fiber {
  ucontext_t context;
  char* stack;
  int thread;  // Negative once it has nothing left to run.
};

static thread_local Block block;
static thread_local Fiber fibers[kMostThreads];
static thread_local Fiber* running;
static thread_local ucontext_t scheduler;
static thread_local const void* scheduler_stack;
static thread_local size_t scheduler_stack_bytes;

static pthread_barrier_t cluster_barrier;
static char* cluster_blocks[16];  // Every thread's own variables lie at the same distances from its `block`.

}  // namespace shim

static thread_local shim::Index threadIdx, blockIdx;

namespace shim {

static void yield() {
  void* saved = nullptr;
  __sanitizer_start_switch_fiber(&saved, scheduler_stack, scheduler_stack_bytes);
  swapcontext(&running->context, &scheduler);
  __sanitizer_finish_switch_fiber(saved, nullptr, nullptr);
}

// A thread that ends without waiting leaves its fiber to the next.
static void run_threads() {
  __sanitizer_finish_switch_fiber(nullptr, &scheduler_stack, &scheduler_stack_bytes);
  while (true) {
    while (block.started < block.threads) {
      threadIdx.x = running->thread = block.started++;
      block.body(block.closure);
      ++block.finished;
      ++block.progress;
    }
    running->thread = -1;
    yield();
  }
}

static void resume(Fiber& fiber) {
  if (fiber.stack == nullptr) {
    getcontext(&fiber.context);
    fiber.stack = static_cast<char*>(malloc(kStackBytes));
    fiber.context.uc_stack = {fiber.stack, 0, kStackBytes};
    makecontext(&fiber.context, run_threads, 0);
    fiber.context.uc_stack = {};  // Or the sanitizer forgets the stack's contents at each switch.
  }
  running = &fiber;
  threadIdx.x = fiber.thread;
  void* saved = nullptr;
  __sanitizer_start_switch_fiber(&saved, fiber.stack, kStackBytes);
  swapcontext(&scheduler, &fiber.context);
  __sanitizer_finish_switch_fiber(saved, nullptr, nullptr);
}

static void wait_at(Barrier& barrier, int count) {
  const unsigned round = barrier.round;
  ++block.progress;
  if (++barrier.waiting == count) barrier = {0, round + 1};
  while (barrier.round == round) yield();
}

static void wait_for_warp() { wait_at(block.warps[threadIdx.x / 32], 32); }

static void run_block() {
  block.started = block.finished = 0;
  int used = 0;
  while (block.started < block.threads) resume(fibers[used++]);
  while (block.finished < block.threads) {
    const unsigned before = block.progress;
    for (int each = used - 1; each >= 0; --each) {
      if (fibers[each].thread >= 0) resume(fibers[each]);
    }
    if (block.progress != before) continue;
    fputs("deadlock: some threads wait at a barrier that others never reach\n", stderr);
    abort();
  }
}

template <class... Parameters, size_t... kPlaces>
void call(void (*kernel)(Parameters...), void** arguments, std::index_sequence<kPlaces...>) {
  kernel(reinterpret_cast<Parameters>(arguments[kPlaces])...);
}

struct Launch {
  void (*body)(void*);
  void* closure;
  long blocks;
  int threads;
  int shared_bytes;
  int cluster;
  int rank;
};

static void* run_blocks(void* given) {
  const Launch& launch = *static_cast<Launch*>(given);
  cluster_blocks[launch.rank] = reinterpret_cast<char*>(&block);
  block.body = launch.body;
  block.closure = launch.closure;
  block.threads = launch.threads;
  block.shared = static_cast<char*>(malloc(launch.shared_bytes));
  for (blockIdx.x = launch.rank; blockIdx.x < launch.blocks; blockIdx.x += launch.cluster) {
    memset(block.shared, 0xff, launch.shared_bytes);
    run_block();
  }
  free(block.shared);
  return nullptr;
}

template <class... Parameters>
void launch(void (*kernel)(Parameters...), long blocks, int threads, int shared_bytes, int cluster,
            void** arguments) {
  auto body = [&] { call(kernel, arguments, std::index_sequence_for<Parameters...>()); };
  Launch shares[16];
  pthread_t others[16];
  pthread_barrier_init(&cluster_barrier, nullptr, cluster);
  for (int rank = cluster - 1; rank >= 0; --rank) {
    shares[rank] = {[](void* closure) { (*static_cast<decltype(body)*>(closure))(); },
                    &body,
                    blocks,
                    threads,
                    shared_bytes,
                    cluster,
                    rank};
    rank > 0 ? void(pthread_create(&others[rank], nullptr, run_blocks, &shares[rank]))
             : void(run_blocks(shares));
  }
  for (int rank = 1; rank < cluster; ++rank) pthread_join(others[rank], nullptr);
}

static float from_sixteen_bits(unsigned bits, bool is_bfloat) {
  const int mantissa_bits = is_bfloat ? 7 : 10;
  const int top = is_bfloat ? 255 : 31;
  const int exponent = (bits & 0x7fff) >> mantissa_bits;
  const int mantissa = bits & ((1 << mantissa_bits) - 1);
  const float size = exponent == top ? (mantissa == 0 ? INFINITY : NAN)
                                     : ldexpf(mantissa + (exponent > 0 ? 1 << mantissa_bits : 0),
                                              (exponent > 0 ? exponent : 1) - top / 2 - mantissa_bits);
  return bits & 0x8000 ? -size : size;
}

static unsigned short to_sixteen_bits(float value, bool is_bfloat) {
  const int mantissa_bits = is_bfloat ? 7 : 10;
  const int top = is_bfloat ? 255 : 31;
  if (isnan(value)) return 0x7fff;
  const int exponent = isinf(value) ? top : fmax(value == 0 ? 1 : ilogbf(value) + top / 2, 1);
  const double bits =
      ((exponent - 1) << mantissa_bits) + rint(ldexp(fabs(value), mantissa_bits + top / 2 - exponent));
  return unsigned(fmin(bits, top << mantissa_bits)) | (signbit(value) ? 0x8000 : 0);
}

}  // namespace shim

inline void __syncthreads() { shim::wait_at(shim::block.whole, shim::block.threads); }
inline void await_earlier_kernels() {}
inline char* dynamic_shared_memory() { return shim::block.shared; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float min_or_nan(float a, float b) { return isnan(a) || isnan(b) ? NAN : fminf(a, b); }
inline float max_or_nan(float a, float b) { return isnan(a) || isnan(b) ? NAN : fmaxf(a, b); }
inline float from_half(unsigned short bits) { return shim::from_sixteen_bits(bits, false); }
inline unsigned short to_half(float value) { return shim::to_sixteen_bits(value, false); }
inline unsigned short to_bfloat(float value) { return shim::to_sixteen_bits(value, true); }
inline unsigned mask_and_fill(unsigned word, unsigned mask, unsigned fill) { return (word & mask) | fill; }

// clang-format off
template <class T> void atomicAdd(T* place, T value) { *place += value; }
template <class T> void atomicMin(T* place, T value) { *place = value < *place ? value : *place; }
template <class T> void atomicMax(T* place, T value) { *place = value > *place ? value : *place; }
// clang-format on

inline void wait_for_cluster() {
  __syncthreads();
  if (threadIdx.x == 0) pthread_barrier_wait(&shim::cluster_barrier);
  __syncthreads();
}

template <class T>
T* in_block(T* own, unsigned block) {
  const long distance = reinterpret_cast<char*>(own) - reinterpret_cast<char*>(&shim::block);
  return reinterpret_cast<T*>(shim::cluster_blocks[block] + distance);
}

inline unsigned exchange_in_warp(unsigned word, int lane_mask) {
  shim::block.exchanged[threadIdx.x][0] = word;
  shim::wait_for_warp();
  word = shim::block.exchanged[threadIdx.x ^ lane_mask][0];
  shim::wait_for_warp();
  return word;
}

template <bool kIsBfloat>
unsigned multiply_and_add_pairs(unsigned a, unsigned b, unsigned c) {
  const auto half = [&](int shift) {
    const auto value = [&](unsigned pair) { return shim::from_sixteen_bits(pair >> shift, kIsBfloat); };
    return unsigned(shim::to_sixteen_bits(fmaf(value(a), value(b), value(c)), kIsBfloat)) << shift;
  };
  return half(0) | half(16);
}

template <bool kIsBfloat>
unsigned subtract_pairs(unsigned a, unsigned b) {
  return multiply_and_add_pairs<kIsBfloat>(b, kIsBfloat ? 0xbf80bf80 : 0xbc00bc00, a);
}

template <bool kIsBfloat>
unsigned multiply_pairs(unsigned a, unsigned b) {
  return multiply_and_add_pairs<kIsBfloat>(a, b, 0x80008000);
}

// The fragments are laid out as the PTX manual says for mma.m16n8k16.
template <bool kIsBfloat>
__attribute__((noinline)) void multiply_tiles(float (&sums)[4], const unsigned (&a)[4], unsigned b0,
                                              unsigned b1) {
  const unsigned own[6] = {a[0], a[1], a[2], a[3], b0, b1};
  memcpy(shim::block.exchanged[threadIdx.x], own, sizeof own);
  shim::wait_for_warp();
  const auto* warp = shim::block.exchanged + threadIdx.x / 32 * 32;
  const int lane = threadIdx.x % 32;
  for (int part = 0; part < 4; ++part) {
    const int column = lane % 4 * 2 + part % 2;
    for (int k = 0; k < 16; ++k) {
      const unsigned left = warp[lane / 4 * 4 + k % 8 / 2][k / 8 * 2 + part / 2] >> k % 2 * 16;
      const unsigned right = warp[column * 4 + k % 8 / 2][4 + k / 8] >> k % 2 * 16;
      sums[part] += shim::from_sixteen_bits(left, kIsBfloat) * shim::from_sixteen_bits(right, kIsBfloat);
    }
  }
  shim::wait_for_warp();
}

// Typed accesses let the sanitizer check their alignment.
struct alignas(16) SixteenBytes {
  unsigned words[4];
};

template <int kCount>
void load_words(unsigned* words, const unsigned* from) {
  struct alignas(4 * kCount) Loaded {
    unsigned words[kCount];
  };
  const Loaded loaded = *reinterpret_cast<const Loaded*>(from);
  memcpy(words, &loaded, sizeof loaded);
}

// The bytes arrive only when they are waited for, as they may on a GPU.
inline void copy_to_shared(void* to, const void* from) {
  shim::block.copies[shim::block.copy_count++] = {int(threadIdx.x), to, from};
}

inline void wait_for_copies() {
  for (int each = shim::block.copy_count - 1; each >= 0; --each) {
    shim::Copy& copy = shim::block.copies[each];
    if (copy.thread != int(threadIdx.x)) continue;
    *static_cast<SixteenBytes*>(copy.to) = *static_cast<const SixteenBytes*>(copy.from);
    copy = shim::block.copies[--shim::block.copy_count];
  }
}
