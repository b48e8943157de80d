// Attention for sm_80 and newer. Each warp keeps P::kRowTiles tiles of 16 queries in registers, and the block
// streams keys and values through a ring in shared memory. A block may have just one part of the keys.

// A block's worth of keys or values. Sixteen bytes after each row keep eight rows in different banks.
template <class P, int kFeatures, int kPadded>
struct KeyRows {
  typename P::Element rows[P::kBlockKeys][kPadded + 8];

  template <class RowAt>
  INLINE void start_loading(int first_key, int keys, RowAt row_at) {
    constexpr int kPieces = kPadded / 8, kCount = P::kBlockKeys * kPieces;
    const auto load = [&](bool may_overhang) {
#pragma unroll
      for (int first = 0; first < kCount; first += P::kThreads) {
        constexpr bool kIsEven = P::kThreads % kPieces == 0;
        const int row = kIsEven ? first / kPieces + threadIdx.x / kPieces : (first + threadIdx.x) / kPieces;
        const int feature = (kIsEven ? threadIdx.x : first + threadIdx.x) % kPieces * 8;
        const bool exists = (!may_overhang || first_key + row < keys) && feature < kFeatures;
        if (kCount % P::kThreads != 0 && row >= P::kBlockKeys) break;
        copy_or_clear(&rows[row][feature], exists ? row_at(first_key + row) + feature : row_at(0), exists);
      }
    };
    P::kIsRagged&& first_key + P::kBlockKeys > keys ? load(true) : load(false);
  }
};

template <class P, class Work>
INLINE void attend_by_warps(const Work& work) {
  using Element = typename P::Element;
  constexpr int kTiles = P::kRowTiles, kKeys = P::kBlockKeys;
  struct Stage {
    KeyRows<P, P::kDepth, P::kPaddedDepth> keys[P::kHalves];
    KeyRows<P, P::kColumns, P::kPaddedColumns> values[P::kHalves];
  };
  static_assert(P::kStages * sizeof(Stage) == P::kSharedBytes);
  Stage* const stages = reinterpret_cast<Stage*>(dynamic_shared_memory());

  // Under a causal mask the last rows take the longest, so they go first.
  const unsigned tiles = (work.rows + P::kBlockRows - 1) / P::kBlockRows, place = blockIdx.x / P::kParts;
  const int part = blockIdx.x % P::kParts, lane = threadIdx.x % 32;
  QueryTile<P> tile{int(place / tiles), int(tiles - 1 - place % tiles) * P::kBlockRows};
  tile.find_blocks(work);
  const int share = (tile.end_block - tile.first_block + P::kParts - 1) / P::kParts;
  const int first_block = tile.first_block + part * share;
  const int end_block = minimum(first_block + share, tile.end_block);
  const int first_row = tile.first_row + threadIdx.x / 32 * 16 * kTiles;

  const auto start_loading = [&](int block) {
    Stage& stage = stages[unsigned(block) % P::kStages];
#pragma unroll
    for (int half = 0; half < P::kHalves; ++half) {
      if (block >= end_block) break;
      stage.keys[half].start_loading(
          block * kKeys, work.keys, [&](int key) { return work.key_at(tile.batch, key) + half * P::kDepth; });
      stage.values[half].start_loading(block * kKeys, work.keys, [&](int key) {
        return work.value_at(tile.batch, key) + half * P::kColumns;
      });
    }
    commit_copies();
  };
#pragma unroll 1
  for (int ahead = 0; ahead < P::kStages - 1; ++ahead) start_loading(first_block + ahead);

  unsigned queries[P::kHalves][kTiles][P::kPaddedDepth / 16][4];
#pragma unroll
  for (int each = 0; each < 2 * kTiles * P::kHalves; ++each) {
    const int half = each % P::kHalves, eight = each / P::kHalves;
    const Element* row = work.query_at(tile.batch, minimum(first_row + 8 * eight + lane / 4, work.rows - 1)) +
                         half * P::kDepth;
#pragma unroll
    for (int piece = 0; piece < P::kPaddedDepth / 8; ++piece) {
      queries[half][eight / 2][piece / 2][piece % 2 * 2 + eight % 2] =
          8 * piece < P::kDepth ? reinterpret_cast<const unsigned*>(row)[4 * piece + lane % 4] : 0;
    }
  }

  RunningSoftmax<P> softmax[kTiles];
  float sums[kTiles][P::kPaddedColumns / 2] = {};
#pragma unroll 1
  for (int block = first_block; block < end_block; ++block) {
    wait_for_copy_groups<P::kStages - 2>();
    __syncthreads();
    start_loading(block + P::kStages - 1);
    if (first_row >= work.rows || !tile.sight_of(work, first_row, 16 * kTiles, block).may_see_any) continue;
    const Stage& stage = stages[unsigned(block) % P::kStages];
    const BlockScales scales = tile.scales_of(work, first_row, block);

    float scores[kTiles][kKeys / 2] = {};
    unsigned right[4], weights[kTiles][P::kHalves][kKeys / 16][4];
    for_each_pairing<P>([&](int of_queries, int of_keys, bool) {
#pragma unroll
      for (int place = 0; place < P::kPaddedDepth / 16 * kKeys; place += 16) {
        const int step = place / kKeys, key = place % kKeys;
        load_fragments(
            right, &stage.keys[of_keys].rows[key + lane / 16 * 8 + lane % 8][16 * step + lane / 8 % 2 * 8]);
#pragma unroll
        for (int each = 0; each < kTiles; ++each) {
          const auto& left = queries[of_queries][each][step];
          multiply_fragments<Element>(scores[each] + key / 2, left, right[0], right[1]);
          multiply_fragments<Element>(scores[each] + key / 2 + 4, left, right[2], right[3]);
        }
      }
    });
#pragma unroll
    for (int each = 0; each < kTiles; ++each) {
      tile.score(work, first_row + 16 * each, block, scales, scores[each]);
      softmax[each].absorb(scores[each]);
      softmax[each].rescale(sums[each]);
      narrow_weights<Element>(scores[each], weights[each]);
    }
    float of_block[kTiles][P::kPaddedColumns / 2] = {};
    for_each_pairing<P>([&](int of_weights, int of_values, bool) {
      constexpr int kWidth = (P::kColumns + 15) / 16 * 16;
#pragma unroll
      for (int place = 0; place < kKeys / 16 * kWidth; place += 16) {
        const int step = place / kWidth, column = place % kWidth;
        load_transposed_fragments(
            right, &stage.values[of_values].rows[16 * step + lane % 16][column + lane / 16 * 8]);
#pragma unroll
        for (int each = 0; each < kTiles; ++each) {
          float* const own = (P::kHalves == 2 ? of_block : sums)[each] + column / 2;
          multiply_fragments<Element>(own, weights[each][of_weights][step], right[0], right[1]);
          multiply_fragments<Element>(own + 4, weights[each][of_weights][step], right[2], right[3]);
        }
      }
    });
    static_assert(P::kHalves == 1 || kTiles == 1);
    if (P::kHalves == 2) add_block(sums[0], of_block[0], scales);
  }
#pragma unroll
  for (int each = 0; each < kTiles; ++each)
    softmax[each].store(work, tile.batch, first_row + 16 * each, part, sums[each]);
}
