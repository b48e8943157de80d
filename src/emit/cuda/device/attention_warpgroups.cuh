// Attention for sm_90a. A block stays on its multiprocessor for many tiles of queries. One warp copies
// queries, keys and values into rings, and each other warpgroup owns 64 of a tile's rows. A warpgroup starts
// the next scores and the previous values together, and does its softmax while the tensor cores serve the
// others. That rhythm carries on from one tile into the next.

// Matrices of kRows rows, as panels, on their way from the copy engine to the tensor cores.
template <class P, int kRows, int kColumns, int kStages>
struct PanelRing {
  static constexpr int kPanels = (kColumns + 63) / 64;
  static constexpr int kToLowHalves = 8 * kPanels * kRows;  // In an operand's units.
  using Stage = typename P::Element[P::kHalves * kPanels][kRows][64];

  struct Barriers {
    Barrier full[kStages], empty[kStages];
  };

  Stage* stages;
  Barriers& barriers;
  unsigned count = 0;  // Of the matrices that this thread is done with.

  INLINE void start() {
    for (int stage = 0; stage < kStages; ++stage) {
      barriers.full[stage].start(1);
      barriers.empty[stage].start(P::kBlockRows / 16);
    }
  }

  INLINE void fill(const TensorMap* map, int start, int row) {
    if (threadIdx.x % 32 != 0) return;
    const unsigned stage = count % kStages;
    barriers.empty[stage].wait((count++ / kStages & 1) ^ 1);
    barriers.full[stage].arrive_expecting(sizeof(Stage));
#pragma unroll
    for (int panel = 0; panel < P::kHalves * kPanels; ++panel) {
      copy_panel(stages[stage][panel], map, start + panel / kPanels * (kColumns / 8), row,
                 panel % kPanels * 64, barriers.full[stage]);
    }
  }

  INLINE void wait() { barriers.full[count % kStages].wait(count / kStages & 1); }
  INLINE auto operand(int row = 0) const { return describe_panels(stages[count % kStages][0][row], kRows); }

  INLINE void release() {
    if (threadIdx.x % 32 == 0) barriers.empty[count % kStages].arrive();
    ++count;
  }
};

// A block's tiles in turn. Under a causal mask a late and an early tile together take as long as any such
// pair, so blocks may be dealt pairs.
template <class P>
struct TileWalk : QueryTile<P> {
  unsigned step = 0;

  template <class Work>
  INLINE bool advance(const Work& work) {
    const unsigned tiles = (work.rows + P::kBlockRows - 1) / P::kBlockRows;
    const unsigned per_batch = P::kPairsTiles ? (tiles + 1) / 2 : tiles;
    while (true) {
      const bool is_early = P::kPairsTiles && step % 2 == 1;
      const unsigned place = blockIdx.x + step++ / (P::kPairsTiles ? 2 : 1) * P::kMostBlocks;
      if (place >= per_batch * work.batches) return false;
      const unsigned early = place % per_batch, late = tiles - 1 - early;
      if (is_early && early == late) continue;
      this->batch = place / per_batch;
      this->first_row = (is_early ? early : late) * P::kBlockRows;
      this->find_blocks(work);
      return true;
    }
  }
};

template <class P>
struct AttentionRings {
  using Queries = PanelRing<P, P::kBlockRows, P::kDepth, P::kQueryStages>;
  using Keys = PanelRing<P, P::kBlockKeys, P::kDepth, P::kStages>;
  using Values = PanelRing<P, P::kBlockKeys, P::kColumns, P::kStages>;

  struct Shared {
    typename Queries::Stage queries[P::kQueryStages];
    typename Keys::Stage keys[P::kStages];
    typename Values::Stage values[P::kStages];
    TensorMap drafts[3];
    typename Queries::Barriers of_queries;
    typename Keys::Barriers of_keys;
    typename Values::Barriers of_values;
  };
  static_assert(sizeof(Shared) + 1024 <= P::kSharedBytes);

  Shared& shared = *reinterpret_cast<Shared*>(shared_memory_for_panels());
  Queries queries{shared.queries, shared.of_queries};
  Keys keys{shared.keys, shared.of_keys};
  Values values{shared.values, shared.of_values};
};

template <class P, class Work>
INLINE void supply_attention(const Work& work, AttentionRings<P>& rings, const TensorMap* maps) {
  for (TileWalk<P> tile; tile.advance(work);) {
    const auto start = [&](auto row_at) { return int((row_at(tile.batch, 0) - row_at(0, 0)) / 8); };
    rings.queries.fill(maps, start(work.query_at), tile.first_row);
    const int of_keys = start(work.key_at), of_values = start(work.value_at);
#pragma unroll 1
    for (int block = tile.first_block; block < tile.end_block; ++block) {
      rings.keys.fill(maps + 1, of_keys, block * P::kBlockKeys);
      rings.values.fill(maps + 2, of_values, block * P::kBlockKeys);
    }
  }
}

template <class T, int kCount>
INLINE void pin(T (&all)[kCount]) {
#pragma unroll
  for (int each = 0; each < kCount; ++each) pin(all[each]);
}

template <class P, class Work>
INLINE void consume_attention(const Work& work, AttentionRings<P>& rings, int warp) {
  using Element = typename P::Element;
  constexpr int kGroups = P::kBlockRows / 64, kKeys = P::kBlockKeys;
  const int group = warp / 4;
  float scores[kKeys / 2], sums[P::kPaddedColumns / 2] = {};
  float of_block[P::kPaddedColumns / 2] = {};
  auto& mixed = P::kHalves == 2 ? of_block : sums;  // What the tensor cores add values to.
  unsigned weights[P::kHalves][kKeys / 16][4];
  BlockScales scales;  // Of the block that `weights` came from.
  RunningSoftmax<P> softmax;
  TileWalk<P> tile;

  const auto start_scores = [&] {
    const auto left = rings.queries.operand(64 * group), right = rings.keys.operand();
    begin_multiplying();
    for_each_pairing<P>([&](int of_queries, int of_keys, bool is_first) {
#pragma unroll
      for (int step = 0; step < P::kPaddedDepth / 16; ++step) {
        multiply_operands<Element>(
            scores,
            left + (of_queries * rings.queries.kToLowHalves + step / 4 * 8 * P::kBlockRows + step % 4 * 2),
            right + (of_keys * rings.keys.kToLowHalves + step / 4 * 8 * kKeys + step % 4 * 2),
            !is_first || step > 0);
      }
    });
    commit_multiplying();
  };
  const auto start_values = [&] {
    rings.values.wait();
    const auto right = rings.values.operand();
    begin_multiplying();
    for_each_pairing<P>([&](int of_weights, int of_values, bool is_first) {
#pragma unroll
      for (int step = 0; step < kKeys / 16; ++step) {
        multiply_by_rows<Element>(mixed, weights[of_weights][step],
                                  right + (of_values * rings.values.kToLowHalves + 128 * step),
                                  P::kHalves == 1 || !is_first || step > 0);
      }
    });
    commit_multiplying();
  };
  const auto weigh = [&](int block, BlockScales own) {
    pin(scores);
    rings.keys.release();
    if (block + 1 == tile.end_block) rings.queries.release();
    tile.score(work, tile.first_row + 16 * warp, block, own, scores);
    softmax.absorb(scores);
    pin(scores);
  };
  const auto finish_values = [&] {
    wait_for_multiplying<0>();
    pin(mixed);
    pin(weights);
    rings.values.release();
    if (P::kHalves == 2) add_block(sums, of_block, scales);
  };
  const auto wait_for_turn = [&] {
    if (P::kTakesTurns) wait_for_threads(1 + group, 256);
  };
  const auto pass_turn = [&] {
    if (P::kTakesTurns) pass_threads(1 + (group + 1) % kGroups, 256);
  };
  const auto step = [&](int block) {
    const BlockScales next = tile.scales_of(work, tile.first_row + 16 * warp, block);
    rings.keys.wait();
    pin(mixed);
    pin(weights);
    wait_for_turn();
    start_scores();
    start_values();
    pass_turn();
    wait_for_multiplying<1>();
    weigh(block, next);
    finish_values();
    scales = next;
    narrow_weights<Element>(scores, weights);
  };

  if (!tile.advance(work)) return;
  if (group == kGroups - 1) pass_turn();
  rings.queries.wait();
  rings.keys.wait();
  start_scores();
  wait_for_multiplying<0>();
  scales = tile.scales_of(work, tile.first_row + 16 * warp, tile.first_block);
  weigh(tile.first_block, scales);
  narrow_weights<Element>(scores, weights);
  while (true) {
#pragma unroll 1
    for (int block = tile.first_block + 1; block < tile.end_block; ++block) {
      step(block);
      softmax.rescale(sums);
    }
    const RunningSoftmax<P> finished = softmax;
    const int batch = tile.batch, first_row = tile.first_row + 16 * warp;
    const bool goes_on = tile.advance(work);
    if (goes_on) {
      softmax = {};
      rings.queries.wait();
      step(tile.first_block);
    } else {
      pin(mixed);
      pin(weights);
      start_values();
      finish_values();
    }
    finished.store(work, batch, first_row, 0, sums);
    if (!goes_on) break;
#pragma unroll
    for (int each = 0; each < P::kPaddedColumns / 2; ++each) sums[each] = 0;
  }
  if (group == 0) wait_for_turn();
}

// `scratch` has room for three tensor maps a block.
template <class P, class Work>
INLINE void attend_by_warpgroups(const Work& work, void* scratch) {
  AttentionRings<P> rings;
  TensorMap* const maps = static_cast<TensorMap*>(scratch) + 3 * blockIdx.x;
  const int warp = warp_number();
  const auto describe = [&](auto row_at, int rows, int columns, int panel_rows) {
    make_tensor_map(maps + warp, rings.shared.drafts[warp], row_at(0, 0), rows, columns,
                    2 * (row_at(0, 1) - row_at(0, 0)), panel_rows);
  };
  if (warp == 0) describe(work.query_at, work.rows, P::kDepth, P::kBlockRows);
  if (warp == 1) describe(work.key_at, work.keys, P::kDepth, P::kBlockKeys);
  if (warp == 2) describe(work.value_at, work.keys, P::kColumns, P::kBlockKeys);
  if (threadIdx.x == 96) {
    rings.queries.start();
    rings.keys.start();
    rings.values.start();
    publish_shared_memory();
  }
  __syncthreads();
  constexpr bool kHasTwoGroups = P::kBlockRows == 128;
  if (warp < 4) {
    keep_registers<kHasTwoGroups ? 40 : 32>();
    if (warp == 0) supply_attention(work, rings, maps);
  } else {
    take_registers<kHasTwoGroups ? 232 : 160>();
    consume_attention(work, rings, warp - 4);
  }
}
