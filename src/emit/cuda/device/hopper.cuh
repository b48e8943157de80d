// The instructions that only sm_90a has: the copy engine with its barriers, and wgmma. The tests replace this
// file with twins that run on the host.

// A barrier in shared memory. A phase of it ends when `arrivals` have come, and all the bytes expected.
struct Barrier {
  u64 state;

  INLINE void start(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals)
                 : "memory");
  }

  INLINE void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }

  // Arrives once the thread's copies of sixteen bytes have landed, without waiting for that.
  INLINE void arrive_after_copies() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(shared_address(this))
                 : "memory");
  }

  INLINE void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
                 "r"(bytes)
                 : "memory");
  }

  // Waits for the end of an even or an odd phase. A new barrier counts as having ended an odd one.
  INLINE void wait(int parity) {
    asm volatile(
        "{ .reg .pred ended; again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1; @!ended bra "
        "again; }" ::"r"(shared_address(this)),
        "r"(parity)
        : "memory");
  }
};

// One thread starts a copy of a multiple of 16 bytes, which are counted at the barrier as they arrive.
INLINE void copy_in_bulk(void* to, const void* from, int bytes, Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
          shared_address(to)),
      "l"(from), "r"(bytes), "r"(shared_address(&barrier))
      : "memory");
}

INLINE void prefetch_in_bulk(const void* from, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
}

// Orders this thread's accesses to shared memory before later ones of the tensor cores and the copy engine.
INLINE void publish_shared_memory() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// A whole warpgroup gives up registers, or waits to get them.
template <int kCount>
INLINE void keep_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}

template <int kCount>
INLINE void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

// An operand of wgmma with no swizzle: rows of two 16-byte halves, where eight neighbouring rows' halves lie
// side by side. Both distances are in units of 16 bytes, and adding n moves the operand on by n units.
INLINE u64 describe_operand(const void* first, int between_halves, int between_eights) {
  return u64(between_eights) << 32 | ((shared_address(first) >> 4 & 0x3fff) + (between_halves << 16));
}

INLINE void begin_multiplying() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

INLINE void commit_multiplying() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPending>
INLINE void wait_for_multiplying() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Keeps the compiler from moving a use of a sum across the calls above.
INLINE void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }
INLINE void pin(int& sum) { asm volatile("" : "+r"(sum)::"memory"); }
INLINE void pin(unsigned& word) { asm volatile("" : "+r"(word)::"memory"); }

// clang-format off
#define NAMES_8 "%3,%4,%5,%6"
#define NAMES_16 NAMES_8 ",%7,%8,%9,%10"
#define NAMES_24 NAMES_16 ",%11,%12,%13,%14"
#define NAMES_32 NAMES_24 ",%15,%16,%17,%18"
#define NAMES_48 NAMES_32 ",%19,%20,%21,%22,%23,%24,%25,%26"
#define NAMES_64 NAMES_48 ",%27,%28,%29,%30,%31,%32,%33,%34"
#define NAMES_80 NAMES_64 ",%35,%36,%37,%38,%39,%40,%41,%42"
#define NAMES_96 NAMES_80 ",%43,%44,%45,%46,%47,%48,%49,%50"
#define NAMES_112 NAMES_96 ",%51,%52,%53,%54,%55,%56,%57,%58"
#define NAMES_128 NAMES_112 ",%59,%60,%61,%62,%63,%64,%65,%66"
#define NAMES_160 NAMES_128 ",%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81,%82"
#define NAMES_192 NAMES_160 ",%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95,%96,%97,%98"
#define NAMES_256 NAMES_192 ",%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111,%112,%113,%114," \
  "%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127,%128,%129,%130"
#define SUMS_8(p, i) p(sums[i]), p(sums[i + 1]), p(sums[i + 2]), p(sums[i + 3])
#define SUMS_16(p, i) SUMS_8(p, i), SUMS_8(p, i + 4)
#define SUMS_24(p, i) SUMS_16(p, i), SUMS_8(p, i + 8)
#define SUMS_32(p, i) SUMS_16(p, i), SUMS_16(p, i + 8)
#define SUMS_48(p, i) SUMS_32(p, i), SUMS_16(p, i + 16)
#define SUMS_64(p, i) SUMS_32(p, i), SUMS_32(p, i + 16)
#define SUMS_80(p, i) SUMS_64(p, i), SUMS_16(p, i + 32)
#define SUMS_96(p, i) SUMS_64(p, i), SUMS_32(p, i + 32)
#define SUMS_112(p, i) SUMS_64(p, i), SUMS_48(p, i + 32)
#define SUMS_128(p, i) SUMS_64(p, i), SUMS_64(p, i + 32)
#define SUMS_160(p, i) SUMS_128(p, i), SUMS_32(p, i + 64)
#define SUMS_192(p, i) SUMS_128(p, i), SUMS_64(p, i + 64)
#define SUMS_256(p, i) SUMS_128(p, i), SUMS_128(p, i + 64)
#define WGMMA(n, kind, place, options)                                                                       \
  asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %2, 0; wgmma.mma_async.sync.aligned.m64n" #n kind " {" \
               NAMES_##n "}, %0, %1, adds" options "; }" : "+l"(left), "+l"(right), "+r"(adds), SUMS_##n(place, 0))
// The warpgroup starts multiplying 64 rows by n columns, each 32 bytes deep, and adding to `sums` or replacing
// them. Thread t holds row t / 32 * 16 + t % 32 / 4 + i / 2 % 2 * 8, column i / 4 * 8 + t % 4 * 2 + i % 2.
#define MULTIPLY_OPERANDS(n)                                                                  \
  template <class Element, class Sum>                                                         \
  INLINE void multiply_operands(Sum (&sums)[n / 2], u64 left, u64 right, int adds) {          \
    if constexpr (kIsSame<Element, f16>) WGMMA(n, "k16.f32.f16.f16", "+f", ", 1, 1, 0, 0");    \
    if constexpr (kIsSame<Element, bf16>) WGMMA(n, "k16.f32.bf16.bf16", "+f", ", 1, 1, 0, 0"); \
    if constexpr (kIsSame<Element, tf32>) WGMMA(n, "k8.f32.tf32.tf32", "+f", ", 1, 1");        \
    if constexpr (kIsSame<Element, f8e4m3>) WGMMA(n, "k32.f32.e4m3.e4m3", "+f", ", 1, 1");     \
    if constexpr (kIsSame<Element, f8e5m2>) WGMMA(n, "k32.f32.e5m2.e5m2", "+f", ", 1, 1");     \
    if constexpr (kIsSame<Element, i8>) WGMMA(n, "k32.s32.s8.s8", "+r", "");                   \
    if constexpr (kIsSame<Element, u8>) WGMMA(n, "k32.s32.u8.s8", "+r", "");                   \
  }
MULTIPLY_OPERANDS(8) MULTIPLY_OPERANDS(16) MULTIPLY_OPERANDS(24) MULTIPLY_OPERANDS(32)
MULTIPLY_OPERANDS(48) MULTIPLY_OPERANDS(64) MULTIPLY_OPERANDS(80) MULTIPLY_OPERANDS(96)
MULTIPLY_OPERANDS(112) MULTIPLY_OPERANDS(128) MULTIPLY_OPERANDS(160) MULTIPLY_OPERANDS(192)
MULTIPLY_OPERANDS(256)
#define WGMMA_FROM_REGISTERS(n, type, left_names, transposes)                                                       \
  asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %1, 0; wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." \
               type " {" NAMES_##n "}, {" left_names "}, %0, adds, 1, 1, " transposes "; }"                          \
               : "+l"(right), "+r"(adds), "=r"(unused), SUMS_##n("+f", 0)                                           \
               : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]))
// The same with the left operand in registers, as mma.sync has it. By rows, the right one is 16 rows of n columns.
#define MULTIPLY_FROM_REGISTERS(function, transposes, n, left_names)                                 \
  template <class Element>                                                                           \
  INLINE void function(float (&sums)[n / 2], const unsigned (&left)[4], u64 right, int adds = 1) {   \
    int unused;                                                                                      \
    if constexpr (kIsSame<Element, f16>) WGMMA_FROM_REGISTERS(n, "f16", left_names, transposes);      \
    if constexpr (kIsSame<Element, bf16>) WGMMA_FROM_REGISTERS(n, "bf16", left_names, transposes);    \
  }
#define EITHER_WAY(n, left_names) \
  MULTIPLY_FROM_REGISTERS(multiply_from_registers, "0", n, left_names) MULTIPLY_FROM_REGISTERS(multiply_by_rows, "1", n, left_names)
EITHER_WAY(32, "%19,%20,%21,%22") EITHER_WAY(64, "%35,%36,%37,%38") EITHER_WAY(96, "%51,%52,%53,%54")
EITHER_WAY(128, "%67,%68,%69,%70") EITHER_WAY(160, "%83,%84,%85,%86") EITHER_WAY(192, "%99,%100,%101,%102")
EITHER_WAY(256, "%131,%132,%133,%134")
    // clang-format on
