// What the two attention skeletons share: which keys a tile of queries must visit, the softmax that runs
// along with them, and the store. Both hold a warp's 16 rows as the tensor cores leave them: element i of a
// thread is in row lane / 4 + i / 2 % 2 * 8, and column i / 4 * 8 + lane % 4 * 2 + i % 2.
//
// With P::kHalves of 2, the operands are float32 ones that attention_halves.cuh has split.

// What the mask can tell of a box of queries and keys without looking at each.
struct Sight {
  bool may_see_any;
  bool sees_all;
};

// The model's part. The first three give the address of a row's features, and `result_at` that of its
// results. The softmax is over score_of() times P::kScale, where sees() holds.
template <class Query, class Key, class Value, class Result, class SightOf, class Sees, class Score,
          class Zeros>
struct AttentionWork {
  int batches, rows, keys;
  const float* scales;  // Of split operands.
  Query query_at;
  Key key_at;
  Value value_at;
  Result result_at;
  SightOf sight_of;
  Sees sees;
  Score score_of;
  Zeros gives_zeros;
};

template <class... Functions>
INLINE AttentionWork<Functions...> attention_work(int batches, int rows, int keys, const float* scales,
                                                  Functions... functions) {
  return {batches, rows, keys, scales, functions...};
}

// Calls multiply(left half, right half, is the first) for each product that matters. The tensor cores cut
// digits off as they add, so the small products go first.
template <class P, class Multiply>
INLINE void for_each_pairing(Multiply multiply) {
  if constexpr (P::kHalves == 2) {
    multiply(1, 0, true);
    multiply(0, 1, false);
  }
  multiply(0, 0, P::kHalves == 1);
}

constexpr float kScaleOfSplitWeights = 0x1p14f;

// What the two products of one block of keys must be multiplied by.
struct BlockScales {
  float of_products = 1, of_sums = 1;
};

INLINE float minus_infinity() { return bit_cast<float>(0xff800000u); }

// A block's queries, and the blocks of keys that it visits for them.
template <class P>
struct QueryTile {
  int batch, first_row;
  int first_block, end_block;

  template <class Work>
  INLINE Sight sight_of(const Work& work, int row, int rows, int block) const {
    const int key = block * P::kBlockKeys;
    return work.sight_of(batch, minimum(row, work.rows - 1), minimum(row + rows, work.rows) - 1, key,
                         minimum(key + P::kBlockKeys, work.keys) - 1);
  }

  // Leaves out the hidden blocks at either end, but keeps at least one. A whole warp calls it.
  template <class Work>
  INLINE void find_blocks(const Work& work) {
    const int blocks = (work.keys + P::kBlockKeys - 1) / P::kBlockKeys;
    first_block = 0;
    end_block = blocks;
    if (!P::kSkipsBlocks) return;
    end_block = 0;
    for (int base = 0; base < blocks; base += 32) {
      const int block = base + threadIdx.x % 32;
      const unsigned seen =
          vote_in_warp(block < blocks && sight_of(work, first_row, P::kBlockRows, block).may_see_any);
      if (seen != 0 && end_block == 0) first_block = base + lowest_bit(seen);
      if (seen != 0) end_block = base + highest_bit(seen) + 1;
    }
    end_block = maximum(end_block, 1);
  }

  template <class Work>
  INLINE BlockScales scales_of(const Work& work, int row, int block) const {
    if (P::kHalves == 1) return {};
    const int tiles = (maximum(work.rows, work.keys) + P::kBlockKeys - 1) / P::kBlockKeys;
    const float* const own = work.scales + 3 * batch * tiles;
    const float of_products = own[minimum(row, work.rows - 1) / P::kBlockKeys * 3] * own[3 * block + 1];
    // A NaN must reach the result, whatever the score function makes of it.
    return {of_products, own[3 * block + 2] * (1 / kScaleOfSplitWeights) + 0 * of_products};
  }

  // Turns the products of the warp's 16 rows from `row` on into scores.
  template <int kCount, class Work>
  INLINE void score(const Work& work, int row, int block, BlockScales scales, float (&scores)[kCount]) const {
    const int own = row + threadIdx.x % 32 / 4;
    const int rows[2] = {minimum(own, work.rows - 1), minimum(own + 8, work.rows - 1)};
    // Keys are spelled so that the compiler sees which of them share a word of a mask.
    const auto for_each_score = [&](int block, auto change) {
#pragma unroll
      for (int each = 0; each < kCount; ++each) {
        const int key = (block * (P::kBlockKeys / 32) + each / 16) * 32 |
                        (threadIdx.x % 4 * 2 + each % 16 / 4 * 8 + each % 2);
        scores[each] = change(rows[each / 2 % 2], key,
                              P::kHalves == 2 ? scores[each] * scales.of_products : scores[each]);
      }
    };
    const auto masked = [&](int row, int key, float product) {
      const float score = work.score_of(batch, row, key, product);
      return work.sees(batch, row, key) ? score : minus_infinity();
    };
    const int ragged_block = work.keys / P::kBlockKeys;
    if (P::kIsRagged && block == ragged_block) {
      for_each_score(ragged_block, [&](int row, int key, float product) {
        const float score = masked(row, minimum(key, work.keys - 1), product);
        return key < work.keys ? score : minus_infinity();
      });
    } else if (!sight_of(work, row, 16, block).sees_all) {
      for_each_score(block, masked);
    } else {
      for_each_score(
          block, [&](int row, int key, float product) { return work.score_of(batch, row, key, product); });
    }
  }
};

// Of a thread's two rows. Each of the four threads of a row has its own share of the total.
template <class P>
struct RunningSoftmax {
  static constexpr float kToBinary = float(P::kScale * 1.4426950408889634);
  // Past this, rounding the scaled maximum would spoil the exponents.
  static constexpr float kLargestShift = 1024;

  float largest[2] = {minus_infinity(), minus_infinity()};
  float total[2] = {0, 0};
  float kept[2];  // What the latest scores leave of the sums before them.

  // Replaces the scores with their weights.
  template <int kCount>
  INLINE void absorb(float (&scores)[kCount]) {
    float tops[4] = {largest[0], scores[1], largest[1], scores[3]}, origin[2], shift[2];
#pragma unroll
    for (int each = 0; each < kCount; ++each) {
      if (each != 1 && each != 3) tops[each % 4] = fmaxf(tops[each % 4], scores[each]);
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float top = fmaxf(tops[2 * half], tops[2 * half + 1]);
      top = fmaxf(top, exchanged(top, 1));
      top = fmaxf(top, exchanged(top, 2));
      origin[half] = top == minus_infinity() ? 0 : top;
      kept[half] = quick_exp2((largest[half] - origin[half]) * kToBinary);
      largest[half] = top;
      shift[half] = origin[half] * kToBinary;
    }
    if (P::kHalves == 2 || fmaxf(fabsf(shift[0]), fabsf(shift[1])) > kLargestShift) {
#pragma unroll
      for (int each = 0; each < kCount; ++each) scores[each] -= origin[each / 2 % 2];
      shift[0] = shift[1] = 0;
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) total[half] *= kept[half];
#pragma unroll
    for (int each = 0; each < kCount; ++each) {
      scores[each] = quick_exp2(fmaf(scores[each], kToBinary, -shift[each / 2 % 2]));
      total[each / 2 % 2] += scores[each];
    }
  }

  template <int kCount>
  INLINE void rescale(float (&sums)[kCount]) const {
#pragma unroll
    for (int each = 0; each < kCount; ++each) sums[each] *= kept[each / 2 % 2];
  }

  // Stores the warp's 16 rows from `first_row` on. One part of several stores its sums, maximum and total.
  template <int kCount, class Work>
  INLINE void store(const Work& work, int batch, int first_row, int part, const float (&sums)[kCount]) const {
    const int quarter = threadIdx.x % 4;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = first_row + threadIdx.x % 32 / 4 + 8 * half;
      auto* const results = work.result_at(batch, minimum(row, work.rows - 1), part);
      const auto put = [&](int column, auto lanes) {
        if (row < work.rows && column < P::kColumns)
          *reinterpret_cast<decltype(lanes)*>(results + column) = lanes;
      };
      float whole = total[half] + exchanged(total[half], 1);
      whole += exchanged(whole, 2);
      const float inverse = P::kParts > 1 ? 1 : 1 / whole;
      const bool is_zero =
          P::kParts == 1 && work.gives_zeros(whole) && (P::kHalves == 1 || sums[2 * half] == 0);
      const auto mean = [&](int eight, int odd) { return sums[4 * eight + 2 * half + odd] * inverse; };
      if constexpr (sizeof *results == 4) {
#pragma unroll
        for (int eight = 0; eight < kCount / 4; ++eight)
          put(8 * eight + 2 * quarter,
              is_zero ? Lanes<float, 2>{} : Lanes<float, 2>{mean(eight, 0), mean(eight, 1)});
        if (P::kParts > 1 && row < work.rows && quarter == 0)
          store_lanes(results + P::kColumns, Lanes<float, 2>{largest[half], whole});
      } else {
#pragma unroll
        for (int first = 0; first < kCount / 4; first += 4) {
          Words<16> own;
#pragma unroll
          for (int each = 0; each < 4; ++each)
            own.words[each] =
                is_zero ? 0 : narrow_two<typename P::Result>(mean(first + each, 0), mean(first + each, 1));
          transpose_among_four(own.words);
          put(8 * (first + quarter), own);
        }
      }
    }
  }

  static INLINE void transpose_among_four(u32 (&words)[4]) {
#pragma unroll
    for (int step = 0; step < 4; ++step) {
      const int distance = 1 + step / 2;
      u32& low = words[step % 2 * (3 - distance)];
      u32& high = words[step % 2 * (3 - distance) + distance];
      const bool is_upper = (threadIdx.x & distance) != 0;
      const u32 received = exchange_in_warp(is_upper ? low : high, distance);
      low = is_upper ? received : low;
      high = is_upper ? high : received;
    }
  }
};

// The weights as the left operands of the second product, one for each 16 keys.
template <class Element, int kCount, int kHalves>
INLINE void narrow_weights(const float (&scores)[kCount], unsigned (&weights)[kHalves][kCount / 8][4]) {
  constexpr float kScale = kHalves == 2 ? kScaleOfSplitWeights : 1;
#pragma unroll
  for (int each = 0; each < kCount / 2; ++each) {
    const float a = scores[2 * each] * kScale, b = scores[2 * each + 1] * kScale;
    const unsigned high = weights[0][each / 4][each % 4] = narrow_two<Element>(a, b);
    if constexpr (kHalves == 2)
      weights[1][each / 4][each % 4] = narrow_two<f16>(a - from_half(high), b - from_half(high >> 16));
  }
}

// Split products leave the tensor cores after each block of keys, before much has been cut off them.
template <int kCount>
INLINE void add_block(float (&sums)[kCount], const float (&of_block)[kCount], BlockScales scales) {
#pragma unroll
  for (int each = 0; each < kCount; ++each) sums[each] = fmaf(of_block[each], scales.of_sums, sums[each]);
}
