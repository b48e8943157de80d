// Everything that only a GPU can do. The tests replace this file with twins that run on the host.

#define INLINE __device__ __forceinline__
#define KERNEL(...) extern "C" __global__ __launch_bounds__(__VA_ARGS__)
#define CLUSTER_KERNEL(threads, blocks, resident) \
  extern "C" __global__ __cluster_dims__(blocks, 1, 1) __launch_bounds__(threads, resident)

// Every kernel starts with this, so it may be launched while the one before it still runs. Loads of read-only
// data may be moved across the wait, but not across an exit, which never happens, that is decided after it.
INLINE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "{ .reg .pred never; .reg .u64 now; griddepcontrol.wait; griddepcontrol.launch_dependents;"
      "  mov.u64 now, %%clock64; setp.eq.u64 never, now, %0; @never exit; }" ::"n"(-1)
      : "memory");
#endif
}

INLINE char* dynamic_shared_memory() {
  extern __shared__ __align__(16) char memory[];
  return memory;
}

INLINE unsigned exchange_in_warp(unsigned word, int lane_mask) {
  return __shfl_xor_sync(~0u, word, lane_mask);
}

INLINE void wait_for_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

// The same shared variable in another block of the cluster.
template <class T>
INLINE T* in_block(T* own, unsigned block) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(own) : "r"(block));
  return own;
}

INLINE float min_or_nan(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

INLINE float max_or_nan(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

INLINE float from_half(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

INLINE unsigned short to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

INLINE unsigned short to_bfloat(float value) {
  unsigned short bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

// (word & mask) | fill in one instruction, which the compiler does not find for two constants.
INLINE unsigned mask_and_fill(unsigned word, unsigned mask, unsigned fill) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(word) : "r"(mask), "r"(fill));
  return word;
}

// Of two pairs of 16-bit floats.
template <bool kIsBfloat>
INLINE unsigned subtract_pairs(unsigned a, unsigned b) {
  if (kIsBfloat) asm("fma.rn.bf16x2 %0, %1, %2, %0;" : "+r"(a) : "r"(b), "r"(0xbf80bf80));
  if (!kIsBfloat) asm("sub.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

template <bool kIsBfloat>
INLINE unsigned multiply_pairs(unsigned a, unsigned b) {
  if (kIsBfloat) asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(0x80008000));
  if (!kIsBfloat) asm("mul.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

template <bool kIsBfloat>
INLINE unsigned multiply_and_add_pairs(unsigned a, unsigned b, unsigned c) {
  if (kIsBfloat) asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  if (!kIsBfloat) asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

// The warp adds a 16x16 matrix times a 16x8 one to `sums`.
template <bool kIsBfloat>
INLINE void multiply_tiles(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
#define MMA(type)                                                  \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type       \
      ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if (kIsBfloat) MMA("bf16");
  if (!kIsBfloat) MMA("f16");
#undef MMA
}

// One, two or four words that will be read only once, so they are kept out of L1.
template <int kCount>
INLINE void load_words(unsigned* words, const unsigned* from) {
  if constexpr (kCount == 4) {
    asm volatile("ld.global.L1::no_allocate.v4.u32 {%0,%1,%2,%3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "l"(from));
  } else if constexpr (kCount == 2) {
    asm volatile("ld.global.L1::no_allocate.v2.u32 {%0,%1}, [%2];"
                 : "=r"(words[0]), "=r"(words[1])
                 : "l"(from));
  } else {
    asm volatile("ld.global.L1::no_allocate.u32 %0, [%1];" : "=r"(words[0]) : "l"(from));
  }
}

// Starts copying sixteen bytes.
INLINE void copy_to_shared(void* to, const void* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(unsigned(__cvta_generic_to_shared(to))),
               "l"(from)
               : "memory");
}

INLINE void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
