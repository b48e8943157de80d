// The tensor-core instructions of sm_80 and newer, which a warp issues on fragments in its registers. The
// tests replace this file with twins that run on the host.

// A float whose last 13 bits the tensor cores ignore.
struct tf32 {
  float value;
};

template <class A, class B>
constexpr bool kIsSame = false;
template <class A>
constexpr bool kIsSame<A, A> = true;

INLINE unsigned shared_address(const void* place) { return unsigned(__cvta_generic_to_shared(place)); }

template <>
INLINE tf32 narrow<tf32>(float value) {
  unsigned bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return {bit_cast<float>(bits)};
}

// Two values as one word of 16-bit floats.
template <class Element>
INLINE unsigned narrow_both(float first, float second) {
  unsigned word;
  if (kIsSame<Element, f16>) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
  if (kIsSame<Element, bf16>) asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
  return word;
}

// One instruction each, right to 22 bits. Subnormal numbers count as zero.
INLINE float rough_exp2f(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

INLINE float rough_reciprocalf(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// A bit for each of the warp's threads that says yes.
INLINE unsigned vote_in_warp(bool yes) { return __ballot_sync(~0u, yes); }

// Each thread names one 16-byte row, of four matrices of eight rows, and gets a word of each matrix.
INLINE void load_fragments(unsigned (&words)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row))
               : "memory");
}

// The warp adds 16 rows times 8 columns, each 32 bytes deep, to four sums a thread.
template <class Element, class Sum>
INLINE void multiply_fragments(Sum* sums, const unsigned (&a)[4], unsigned b0, unsigned b1) {
#define MMA(kind, place)                                                                \
  asm("mma.sync.aligned." kind " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : place(sums[0]), place(sums[1]), place(sums[2]), place(sums[3])                  \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (kIsSame<Element, f16>) MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
  if constexpr (kIsSame<Element, bf16>) MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
  if constexpr (kIsSame<Element, tf32>) MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
  if constexpr (kIsSame<Element, i8>) MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
  if constexpr (kIsSame<Element, u8>) MMA("m16n8k32.row.col.s32.u8.s8.s32", "+r");
#undef MMA
}

// Starts copying sixteen bytes, or writing as many zeros.
INLINE void copy_or_clear(void* to, const void* from, bool copies) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(copies ? 16 : 0)
               : "memory");
}

INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until at most this many of the thread's groups of copies are unfinished.
template <int kPending>
INLINE void wait_for_copy_groups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// A barrier for some of the block's warps. Number 0 is __syncthreads().
INLINE void wait_for_threads(int number, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

// The warp's number, in a form that the compiler knows its threads to share.
INLINE int warp_number() { return __shfl_sync(~0u, int(threadIdx.x) / 32, 0); }
