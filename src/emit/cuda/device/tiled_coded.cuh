// Quantised weights as the left operand of a tiled product. A stage holds each thread's own codes, in the
// order of its fragments, and then a scale and a shift for each row and period. They reach 16 bits only in
// registers. schedule/tiled/coded_weights.cpp packs them.

template <class T, class LookUp>
struct CodedSteps {
  static constexpr int kVectors = T::kCodeBits / 4;  // Of sixteen bytes, for a batch of four steps.
  static constexpr int kBatches = T::kSteps / 4, kTiles = T::kWarpgroups * T::kRowTiles;
  static constexpr bool kIsBfloat = kIsSame<typename T::Element, bf16>;

  LookUp look_up;

  // A linear code is put at the top of the mantissa of 2^bits, which the shift takes away again.
  INLINE float value_of(u32 word, int place) const {
    constexpr u32 kMask = (1 << T::kCodeBits) - 1;
    constexpr int kTop = 23 - T::kCodeBits;
    const int from = place * T::kCodeBits;
    if constexpr (!T::kCodesAreLinear) return look_up(word >> from & kMask);
    const u32 moved = from < kTop ? word << (kTop - from) : word >> (from - kTop);
    return bit_cast<float>(mask_and_fill(moved, kMask << kTop, (127 + T::kCodeBits) << 23));
  }

  // The same for the first or second code in each half of a word, with terms that are pairs of 16-bit floats.
  // In bfloat16 the bare codes count as subnormal numbers. That saves an instruction, but leaves each weight
  // at a 64th of its size.
  static INLINE u32 pair_of(u32 word, int which, u32 scale, u32 offset) {
    const u32 mask = 0x000f000f << 4 * which;
    if constexpr (kIsBfloat) {
      const u32 to_64ths = which == 0 ? 0x7f007f00 : 0x7d007d00;
      return multiply_pairs<true>(multiply_and_add_pairs<true>(word & mask, to_64ths, offset), scale);
    }
    const u32 unit_step = which == 0 ? 0x64006400 : 0x54005400;
    const u32 codes = subtract_pairs<false>(mask_and_fill(word, mask, unit_step), unit_step);
    return multiply_pairs<false>(multiply_and_add_pairs<false>(codes, 0x3c003c00, offset), scale);
  }

  static INLINE void restore_sizes(Sums<T>& sums) {
    if (T::kDecodesPairs && kIsBfloat) change_sums<T>(sums, [](int, float sum) { return 64 * sum; });
  }

  INLINE void decode(unsigned (*fragments)[T::kRowTiles][4], const char* buffer, int batch,
                     int own_tile) const {
    const int thread = threadIdx.x % 128, tile = threadIdx.x / 128 * T::kRowTiles + own_tile;
    const auto* codes = reinterpret_cast<const u32*>(buffer);
    const auto* all_terms = reinterpret_cast<const float*>(codes + kTiles * kBatches * kVectors * 512);
    Lanes<u32, 4> words[kVectors];
    unrolled<kVectors>([&](int each) {
      words[each] = load_lanes<4>(codes + ((tile * kBatches + batch) * kVectors + each) * 512 + 4 * thread);
    });
    unrolled<4>([&](int step) {
      const int period = (4 * batch + step) / T::kStepsInPeriod;
      const auto terms = load_lanes<4>(all_terms + (period * kTiles + tile) * 128 + thread / 4 * 4);
      const auto weight = [&](int element) {
        const int bit = (8 * step + element) * T::kCodeBits, row = element / 2 % 2;
        return value_of(words[bit / 128][bit / 32 % 4], bit % 32 / T::kCodeBits) * terms[2 * row] +
               terms[2 * row + 1];
      };
      unrolled<4>([&](int part) {
        u32& pair = fragments[step][own_tile][part];
        if constexpr (T::kDecodesPairs) {
          pair = pair_of(words[0][step] >> part / 2 * 8, part % 2, bit_cast<u32>(terms[part % 2 * 2]),
                         bit_cast<u32>(terms[part % 2 * 2 + 1]));
        } else {
          pair = narrow_both<typename T::Element>(weight(2 * part), weight(2 * part + 1));
        }
      });
    });
  }

  // One batch is decoded while the one before it is multiplied.
  template <class Cores>
  INLINE void multiply(Sums<T>& sums, const char* buffer) const {
    unsigned fragments[T::kSteps][T::kRowTiles][4];
    unrolled<kBatches>([&](int batch) {
      unrolled<T::kRowTiles>([&](int tile) { decode(fragments + 4 * batch, buffer, batch, tile); });
      Cores::multiply_batch(sums, fragments + 4 * batch, buffer, [=](int step) {
        return T::kRightRowUnits > 1 ? 8 * batch * T::kColumns + 2 * step
                                     : (8 * batch + 2 * step) * T::kRightPitch;
      });
    });
    Cores::drain(sums);
  }
};

// For weights that are packed so that a thread's two rows are neighbours.
template <class T, class Store>
INLINE void finish_in_pairs_of_rows(const Sums<T>& sums, Store store) {
  unrolled<T::kColumns / 4>([&](int column) {
    unrolled<T::kRowTiles>([&](int tile) {
      const float totals[2] = {OwnSums<T>::sum(sums, 2 * tile, column),
                               OwnSums<T>::sum(sums, 2 * tile + 1, column)};
      store((threadIdx.x / 128 * T::kRowTiles + tile) * 32 + threadIdx.x % 128 / 4,
            OwnSums<T>::column_in_tile(column), totals);
    });
  });
}
