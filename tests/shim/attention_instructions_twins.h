// Stands in for emit/cuda/device/attention_instructions.cuh.

inline float quick_exp2(float x) { return x < -126 ? 0 : exp2f(x); }
inline float quick_tanh(float x) { return tanhf(x); }

template <class Element>
unsigned narrow_two(float low, float high) {
  return narrow<Element>(low).bits | unsigned(narrow<Element>(high).bits) << 16;
}

inline void load_transposed_fragments(unsigned (&words)[4], const void* row) {
  const SixteenBytes own = *static_cast<const SixteenBytes*>(row);
  memcpy(shim::block.exchanged[threadIdx.x], &own, sizeof own);
  shim::wait_for_warp();
  const int column = threadIdx.x % 32 / 4;
  for (int matrix = 0; matrix < 4; ++matrix) {
    const auto* rows = shim::block.exchanged + threadIdx.x / 32 * 32 + matrix * 8 + threadIdx.x % 4 * 2;
    const auto element = [&](int row) { return rows[row][column / 2] >> column % 2 * 16 & 0xffff; };
    words[matrix] = element(0) | element(1) << 16;
  }
  shim::wait_for_warp();
}

inline int lowest_bit(unsigned word) { return __builtin_ctz(word); }
inline int highest_bit(unsigned word) { return 31 - __builtin_clz(word); }
