// The instructions of sm_80 and newer that only attention needs. The tests replace this file with twins that
// run on the host.

INLINE float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Good to eleven bits.
INLINE float quick_tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

template <class Element>
INLINE unsigned narrow_two(float low, float high) {
  unsigned word;
  if (kIsSame<Element, bf16>) asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  if (kIsSame<Element, f16>) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}

// As load_fragments(), with each matrix transposed.
INLINE void load_transposed_fragments(unsigned (&words)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row))
               : "memory");
}

INLINE int lowest_bit(unsigned word) { return __ffs(word) - 1; }
INLINE int highest_bit(unsigned word) { return 31 - __clz(word); }
