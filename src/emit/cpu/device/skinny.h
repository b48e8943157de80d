// A few rows of activations times narrow weights. Vector lanes are neighbouring columns, and each 32-bit word
// holds neighbouring k of one column, so decoding is shifts and a conversion, and no sum crosses lanes.

#ifdef __AVX512F__
constexpr int kVectorLanes = 16;
#elif defined(__AVX2__)
constexpr int kVectorLanes = 8;
#else
constexpr int kVectorLanes = 4;
#endif
constexpr int kTileColumns = 32;

using FloatVector = float __attribute__((vector_size(4 * kVectorLanes)));
using SignedVector = i32 __attribute__((vector_size(4 * kVectorLanes)));
using WordVector = u32 __attribute__((vector_size(4 * kVectorLanes)));

enum Coding { kLinear, kTable, kFloat };

INLINE FloatVector look_up(const float* table, WordVector codes, int entries) {
#if (defined(__AVX2__) || defined(__aarch64__)) && !defined(__clang__)
  if (entries <= 2 * kVectorLanes) {
    FloatVector halves[2] = {};
    __builtin_memcpy(halves, table, entries * sizeof(float));
    return __builtin_shuffle(halves[0], halves[1], codes);
  }
#endif
  FloatVector values;
  for (int lane = 0; lane < kVectorLanes; ++lane) values[lane] = table[codes[lane]];
  return values;
}

template <class C>
INLINE FloatVector decode(WordVector words, int place, const float* table) {
#if defined(__AVX512F__) && !defined(__clang__)
  if constexpr (C::kBits == 4) {  // One permutation masks a code and converts it.
    FloatVector values = {0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1};
    if (C::kCoding == kTable) __builtin_memcpy(&values, table, sizeof values);
    return __builtin_shuffle(values, words >> 4 * place);
  }
#endif
  const WordVector at_top = words << (32 - C::kBits * (place + 1));
  if constexpr (C::kCoding == kLinear) {
    return __builtin_convertvector(SignedVector(at_top) >> (32 - C::kBits), FloatVector);
  } else if constexpr (C::kCoding == kTable) {
    return look_up(table, at_top >> (32 - C::kBits), 1 << C::kBits);
  } else if constexpr (C::Weight::kBias == 127) {
    return FloatVector(at_top & 0xffff0000);
  } else {
    // Half precision. Infinities and NaN keep their exponent of all ones through the scaling.
    const WordVector moved = WordVector(SignedVector(at_top) >> 3) & 0x8fffe000;
    return FloatVector(moved | (WordVector((moved & 0x0f800000) == 0x0f800000) & 0x70000000)) * 0x1p112f;
  }
}

// Sums one period of k for some of a tile's columns and some rows, in registers.
template <class C, int kRows, int kVectors>
INLINE void sum_period(const u32* codes, const float* activations, const float* table,
                       float (*sums)[kTileColumns], int first_column) {
  constexpr int kPerWord = 32 / C::kBits;
  constexpr int kChains = kRows * kVectors <= 2   ? 4
                          : kRows * kVectors <= 4 ? 2
                                                  : 1;  // They hide an addition's latency.
  FloatVector totals[kChains][kRows][kVectors] = {};
  for (int k = 0; k < C::kPeriod; k += kPerWord, codes += kTileColumns) {
    __builtin_prefetch(codes + 32 * kTileColumns + first_column);
    if (kVectors * kVectorLanes > 16) __builtin_prefetch(codes + 32 * kTileColumns + 16);
    WordVector words[kVectors];
#pragma GCC unroll 8
    for (int vector = 0; vector < kVectors; ++vector)
      __builtin_memcpy(&words[vector], codes + first_column + vector * kVectorLanes, sizeof(WordVector));
#pragma GCC unroll 8
    for (int place = 0; place < kPerWord; ++place) {
#pragma GCC unroll 8
      for (int vector = 0; vector < kVectors; ++vector) {
        const FloatVector weights = decode<C>(words[vector], place, table);
#pragma GCC unroll 8
        for (int row = 0; row < kRows; ++row)
          totals[place % kChains][row][vector] += weights * activations[row * C::kDepth + k + place];
      }
    }
  }
#pragma GCC unroll 16
  for (int each = 0; each < kRows * kVectors; ++each) {
    const int row = each / kVectors, vector = each % kVectors;
    for (int chain = 1; chain < kChains; ++chain) totals[0][row][vector] += totals[chain][row][vector];
    __builtin_memcpy(sums[row] + first_column + vector * kVectorLanes, &totals[0][row][vector],
                     sizeof(FloatVector));
  }
}

template <class C, int kRows>
INLINE void sum_period_of_tile(const u32* codes, const float* activations, const float* table,
                               float (*sums)[kTileColumns]) {
  constexpr int kFitting = kRows <= 2 ? 4 : kRows <= 4 || kVectorLanes == 16 ? 2 : 1;
  constexpr int kVectors = kFitting * kVectorLanes < kTileColumns ? kFitting : kTileColumns / kVectorLanes;
  for (int column = 0; column < kTileColumns; column += kVectors * kVectorLanes)
    sum_period<C, kRows, kVectors>(codes, activations, table, sums, column);
}

// `terms_of(stored)` decodes a group's terms, `product(m, k, n)` is one exact term of the sum, and
// `finish(m, n, total)` stores a result.
template <class C, class Stored, class Terms, class Product, class Finish>
INLINE void skinny_contraction(i64 first_tile, i64 end_tile, const u32* codes, const Stored* stored_terms,
                               const float* table, const float* activations, Terms terms_of, Product product,
                               Finish finish) {
  constexpr int kPeriods = C::kDepth / C::kPeriod;
  constexpr int kWholeRows = C::kRows / C::kRowsPerPass * C::kRowsPerPass;
  float* const activation_sums = static_cast<float*>(__builtin_malloc(sizeof(float) * C::kRows * kPeriods));
  for (int period = 0; period < C::kRows * kPeriods; ++period) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int k = 0; k < C::kPeriod; ++k) sum += activations[i64(period) * C::kPeriod + k];
    activation_sums[period] = sum;
  }

  for (i64 tile = first_tile; tile < end_tile; ++tile) {
    float totals[C::kRows][kTileColumns] = {};
    for (int period = 0; period < kPeriods; ++period) {
      const u32* words = codes + (tile * kPeriods + period) * (C::kPeriod * C::kBits);
      const float* x = activations + period * C::kPeriod;
      float sums[C::kRows][kTileColumns];
      for (int row = 0; row < kWholeRows; row += C::kRowsPerPass)
        sum_period_of_tile<C, C::kRowsPerPass>(words, x + row * C::kDepth, table, sums + row);
      if constexpr (kWholeRows < C::kRows)
        sum_period_of_tile<C, C::kRows - kWholeRows>(words, x + kWholeRows * C::kDepth, table,
                                                     sums + kWholeRows);

      const Stored* group = stored_terms + (tile * C::kGroups + period * C::kPeriod / C::kGroupDepth) *
                                               C::kTerms * kTileColumns;
      float scales[kTileColumns], shifts[kTileColumns];
      for (int column = 0; column < kTileColumns; ++column) {
        const GroupTerms terms = terms_of([&](int term) { return group[term * kTileColumns + column]; });
        scales[column] = terms.scale;
        shifts[column] = terms.scale * terms.offset + terms.bias;
      }
      for (int row = 0; row < C::kRows; ++row) {
        const float activation_sum = activation_sums[row * kPeriods + period];
        for (int column = 0; column < kTileColumns; ++column)
          totals[row][column] += scales[column] * sums[row][column] + shifts[column] * activation_sum;
      }
    }
    for (int row = 0; row < C::kRows; ++row) {
      for (int column = 0; column < kTileColumns && tile * kTileColumns + column < C::kColumns; ++column) {
        const int n = int(tile) * kTileColumns + column;
        float total = totals[row][column];
        if (total - total !=
            0) {  // Factoring out the scale turns an infinity into NaN, so do it term by term.
          total = 0;
          for (int k = 0; k < C::kDepth && total == total; ++k) total += product(row, k, n);
        }
        finish(row, n, total);
      }
    }
  }
  __builtin_free(activation_sums);
}
