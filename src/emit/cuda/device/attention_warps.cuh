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
    P::kIsRagged && first_key + P::kBlockKeys > keys ? load(true) : load(false);
  }
};

template <class P, class Work>
INLINE void attend_by_warps(const Work& work) {
  using Element = typename P::Element;
  constexpr int kTiles = P::kRowTiles, kKeys = P::kBlockKeys;
  struct Stage {
    KeyRows<P, P::kDepth, P::kPaddedDepth> keys;
    KeyRows<P, P::kColumns, P::kPaddedColumns> values;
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
    if (block < end_block) {
      stage.keys.start_loading(block * kKeys, work.keys, [&](int key) { return work.key_at(tile.batch, key); });
      stage.values.start_loading(block * kKeys, work.keys, [&](int key) { return work.value_at(tile.batch, key); });
    }
    commit_copies();
  };
#pragma unroll 1
  for (int ahead = 0; ahead < P::kStages - 1; ++ahead) start_loading(first_block + ahead);

  unsigned queries[kTiles][P::kPaddedDepth / 16][4];
#pragma unroll
  for (int eight = 0; eight < 2 * kTiles; ++eight) {
    const Element* row = work.query_at(tile.batch, minimum(first_row + 8 * eight + lane / 4, work.rows - 1));
#pragma unroll
    for (int piece = 0; piece < P::kPaddedDepth / 8; ++piece) {
      queries[eight / 2][piece / 2][piece % 2 * 2 + eight % 2] =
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

    float scores[kTiles][kKeys / 2] = {};
    unsigned right[4], weights[kTiles][kKeys / 16][4];
#pragma unroll
    for (int step = 0; step < P::kPaddedDepth / 16; ++step) {
#pragma unroll
      for (int key = 0; key < kKeys; key += 16) {
        load_fragments(right, &stage.keys.rows[key + lane / 16 * 8 + lane % 8][16 * step + lane / 8 % 2 * 8]);
#pragma unroll
        for (int each = 0; each < kTiles; ++each) {
          multiply_fragments<Element>(scores[each] + key / 2, queries[each][step], right[0], right[1]);
          multiply_fragments<Element>(scores[each] + key / 2 + 4, queries[each][step], right[2], right[3]);
        }
      }
    }
#pragma unroll
    for (int each = 0; each < kTiles; ++each) {
      tile.score(work, first_row + 16 * each, block, scores[each]);
      softmax[each].absorb(scores[each]);
      softmax[each].rescale(sums[each]);
      narrow_weights<Element>(scores[each], weights[each]);
    }
#pragma unroll
    for (int step = 0; step < kKeys / 16; ++step) {
#pragma unroll
      for (int column = 0; column < P::kColumns; column += 16) {
        load_transposed_fragments(right, &stage.values.rows[16 * step + lane % 16][column + lane / 16 * 8]);
#pragma unroll
        for (int each = 0; each < kTiles; ++each) {
          multiply_fragments<Element>(sums[each] + column / 2, weights[each][step], right[0], right[1]);
          multiply_fragments<Element>(sums[each] + column / 2 + 4, weights[each][step], right[2], right[3]);
        }
      }
    }
  }
#pragma unroll
  for (int each = 0; each < kTiles; ++each)
    softmax[each].store(work, tile.batch, first_row + 16 * each, part, sums[each]);
}
