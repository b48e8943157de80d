// Stands in for emit/cuda/device/platform.cuh, so that emitted CUDA runs on the host with a fiber per thread.

#include <math.h>
#include <sanitizer/asan_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <utility>

#define INLINE inline
#define KERNEL(threads) static
#define __shared__ static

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

static Block block;
static Fiber fibers[kMostThreads];
static Fiber* running;
static ucontext_t scheduler;
static const void* scheduler_stack;
static size_t scheduler_stack_bytes;

}  // namespace shim

static shim::Index threadIdx, blockIdx;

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

template <class... Parameters>
void launch(void (*kernel)(Parameters...), long blocks, int threads, int shared_bytes, void** arguments) {
  auto body = [&] { call(kernel, arguments, std::index_sequence_for<Parameters...>()); };
  block.body = [](void* closure) { (*static_cast<decltype(body)*>(closure))(); };
  block.closure = &body;
  block.threads = threads;
  block.shared = static_cast<char*>(malloc(shared_bytes));
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    memset(block.shared, 0xff, shared_bytes);
    run_block();
  }
  free(block.shared);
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
inline char* dynamic_shared_memory() { return shim::block.shared; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float min_or_nan(float a, float b) { return isnan(a) || isnan(b) ? NAN : fminf(a, b); }
inline float max_or_nan(float a, float b) { return isnan(a) || isnan(b) ? NAN : fmaxf(a, b); }
inline float from_half(unsigned short bits) { return shim::from_sixteen_bits(bits, false); }
inline unsigned short to_half(float value) { return shim::to_sixteen_bits(value, false); }
inline unsigned short to_bfloat(float value) { return shim::to_sixteen_bits(value, true); }
inline unsigned mask_and_fill(unsigned word, unsigned mask, unsigned fill) { return (word & mask) | fill; }

inline unsigned exchange_in_warp(unsigned word, int lane_mask) {
  shim::block.exchanged[threadIdx.x][0] = word;
  shim::wait_for_warp();
  word = shim::block.exchanged[threadIdx.x ^ lane_mask][0];
  shim::wait_for_warp();
  return word;
}

template <bool kIsBfloat>
unsigned subtract_pairs(unsigned a, unsigned b) {
  const auto half = [&](int shift) {
    const float difference =
        shim::from_sixteen_bits(a >> shift, kIsBfloat) - shim::from_sixteen_bits(b >> shift, kIsBfloat);
    return unsigned(shim::to_sixteen_bits(difference, kIsBfloat)) << shift;
  };
  return half(0) | half(16);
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

inline void load_once(unsigned* words, const void* from) {
  const SixteenBytes loaded = *static_cast<const SixteenBytes*>(from);
  memcpy(words, &loaded, 16);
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
