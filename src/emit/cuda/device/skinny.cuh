// A few rows of activations times narrow weights, at the speed that the weights can be read.
//
// The weights are the first operand of mma.m16n8k16, and were packed so that a lane's 16-byte load holds its
// own fragments. A warp takes tiles of 16 columns and every few chunks of 128 k, with the next chunks already
// on their way into registers. Codes are multiplied as they are; each group's scale is applied to the sum:
//
//   sum of x * (scale * (code + offset) + bias)  =  scale * (sum of x * code) + (scale * offset + bias) *
//   (sum of x)
//
// The second operand has eight columns. Those that the inputs leave free hold the activations of further
// chunks, so that loading activations, summing them and scaling are each done once for a whole span of
// chunks.

enum Coding { kLinear, kTable, kFloat };
enum Staging { kDirect, kCopied, kComputed };

template <class C, class Stored>
struct SkinnyWarp {
  using Operand = typename C::Operand;
  static constexpr bool kIsBfloat = Operand::kBias == 127;
  static constexpr int kTiles = (C::kColumns + 15) / 16;
  static constexpr int kChunks = C::kDepth / 128;
  static constexpr int kInputs = C::kRows * C::kPieces;
  static constexpr int kInputTiles = (kInputs + 7) / 8;
  static constexpr int kPeriods = 128 / C::kPeriod;
  static constexpr int kStepsPerLoad = C::kPeriod > 16 ? 2 : 1;
  static constexpr int kTermLanes = C::kTerms > 0 ? 2 * C::kTerms : 1;
  static constexpr int kShare = (kChunks + C::kDepthWarps - 1) / C::kDepthWarps;
  // Column j holds input j % kSlots of the span's chunk j / kSlots.
  static constexpr int kSlots = kInputs > 4 ? 8 : kInputs == 3 ? 4 : kInputs;
  static constexpr int kSpan = 8 / kSlots;
  static constexpr int kTermSets =
      kSlots == 1 ? 2 : 1;  // A lane has the results of two neighbouring columns.

  struct Chunk {
    u32 words[C::kTilesPerWarp][2 * C::kBits];
  };

  struct SpanTerms {
    Lanes<Stored, kTermLanes> stored[C::kTilesPerWarp][kTermSets][kPeriods];
  };

  struct Span {
    Lanes<u32, 2 * kStepsPerLoad> x[kInputTiles][8 / kStepsPerLoad];
    float input_sums[kPeriods][kInputTiles][4];
    float sums[kPeriods][C::kTilesPerWarp][kInputTiles][4];
  };

  const u32* codes;
  const Stored* stored_terms;
  const u32* pair_table;  // This lane's copy, one entry every 32 words.
  const Operand* inputs;
  int first_tile;
  int depth_warp;
  int lane;
  float totals[C::kTilesPerWarp][kInputTiles][4];

  // A warp's turns are numbered from zero. The warps of a block take neighbouring chunks at each turn.
  INLINE int turns() const {
    return kChunks % C::kDepthWarps == 0 ? kShare
                                         : (kChunks - depth_warp + C::kDepthWarps - 1) / C::kDepthWarps;
  }
  INLINE int chunk_at(int turn) const { return minimum(turn, turns() - 1) * C::kDepthWarps + depth_warp; }
  INLINE i64 tile_at(int each) const {
    return kTiles % (C::kTilesPerWarp * C::kColumnWarps) == 0 ? first_tile + each
                                                              : minimum(first_tile + each, kTiles - 1);
  }

  INLINE void load(Chunk& chunk, int turn) const {
#pragma unroll
    for (int tile = 0; tile < C::kTilesPerWarp; ++tile) {
      const u32* own = codes + (tile_at(tile) * kChunks + depth_warp) * (64 * C::kBits) + lane * 4;
#pragma unroll
      for (int word = 0; word < 2 * C::kBits; word += 4) {
        load_once(chunk.words[tile] + word, own + turn * C::kDepthWarps * 64 * C::kBits + word * 32);
      }
    }
  }

  INLINE SpanTerms load_terms(int first_turn) const {
    SpanTerms terms;
#pragma unroll
    for (int each = 0; each < C::kTilesPerWarp * kTermSets * kPeriods && C::kTerms > 0; ++each) {
      const int tile = each / kPeriods / kTermSets, set = each / kPeriods % kTermSets,
                period = each % kPeriods;
      const int chunk = chunk_at(first_turn + (lane % 4 * 2 + set) / kSlots);
      const int group = u32(chunk * 128 + period * C::kPeriod) / C::kGroupDepth;
      terms.stored[tile][set][period] = load_lanes<kTermLanes>(
          stored_terms + ((tile_at(tile) * C::kGroups + group) * 8 + lane / 4) * kTermLanes);
    }
    return terms;
  }

  // One register of a step's fragment: a pair of weights.
  INLINE u32 decode(const u32* words, int step, int part) const {
    if constexpr (C::kCoding == kFloat) {
      return words[4 * step + part];
    } else if constexpr (C::kCoding == kTable && C::kBits == 4) {
      return pair_table[(words[step] >> 8 * part & 0xff) * 32];
    } else if constexpr (C::kBits == 4) {
      // A code in the mantissa of a power of two adds to it: 128 + code in bfloat16, and 16 + code in half.
      constexpr int kPlace = kIsBfloat ? 0 : 6;
      constexpr u32 kPowers = kIsBfloat ? 0x43004300 : 0x4c004c00;
      const u32 moved =
          4 * part < kPlace ? words[step] << (kPlace - 4 * part) : words[step] >> (4 * part - kPlace);
      const u32 pair = mask_and_fill(moved, 0x000f000f << kPlace, kPowers);
      return C::kCentresCodes ? subtract_pairs<kIsBfloat>(pair, kPowers | 0x00080008 << kPlace) : pair;
    } else {
      const u32 bytes = words[2 * step + part / 2] >> 8 * (part % 2);
      if (C::kCoding == kTable)
        return pair_table[(bytes & 0xff) * 32] | pair_table[(bytes >> 16 & 0xff) * 32] << 16;
      // A signed byte is its low seven bits, less 128 if the top one is set.
      constexpr u32 kUnitStep = kIsBfloat ? 0x43004300 : 0x64006400;
      return subtract_pairs<kIsBfloat>(mask_and_fill(bytes, 0x007f007f, kUnitStep),
                                       mask_and_fill(bytes, 0x00800080, kUnitStep));
    }
  }

  INLINE void multiply(float (&sums)[4], const u32 (&weights)[4], const Span& span, int input,
                       int step) const {
    const auto& x = span.x[input][step / kStepsPerLoad];
    multiply_tiles<kIsBfloat>(sums, weights, x[step % kStepsPerLoad * 2], x[step % kStepsPerLoad * 2 + 1]);
  }

  INLINE void begin(Span& span, int first_turn) const {
    constexpr u32 kOnes = kIsBfloat ? 0x3f803f80 : 0x3c003c00;
    span = {};
#pragma unroll
    for (int input = 0; input < kInputTiles; ++input) {
      const Operand* own = inputs + minimum(8 * input + lane / 4 % kSlots, kInputs - 1) * C::kInputStride +
                           chunk_at(first_turn + lane / 4 / kSlots) * 128 + lane % 4 * 4 * kStepsPerLoad;
#pragma unroll
      for (int step = 0; step < 8; step += kStepsPerLoad) {
        span.x[input][step / kStepsPerLoad] =
            load_lanes<2 * kStepsPerLoad>(reinterpret_cast<const u32*>(own + 16 * step));
      }
#pragma unroll
      for (int step = 0; step < 8 && C::kHasShift; ++step) {
        multiply(span.input_sums[16 * step / C::kPeriod][input], {kOnes, kOnes, kOnes, kOnes}, span, input,
                 step);
      }
    }
  }

  // Every column is multiplied, and those that hold this chunk's activations are kept.
  INLINE void consume(Span& span, const Chunk& chunk, int place_in_span) const {
    float sums[kPeriods][C::kTilesPerWarp][kInputTiles][4] = {};
#pragma unroll
    for (int each = 0; each < 8 * C::kTilesPerWarp; ++each) {
      const int step = each / C::kTilesPerWarp, tile = each % C::kTilesPerWarp;
      u32 weights[4];
#pragma unroll
      for (int part = 0; part < 4; ++part) weights[part] = decode(chunk.words[tile], step, part);
#pragma unroll
      for (int input = 0; input < kInputTiles; ++input)
        multiply(sums[16 * step / C::kPeriod][tile][input], weights, span, input, step);
    }
    for_each_sum([&](int period, int tile, int input, int part) {
      if (place_of(part) == place_in_span)
        span.sums[period][tile][input][part] = sums[period][tile][input][part];
    });
  }

  template <class Terms>
  INLINE void end(const Span& span, const SpanTerms& span_terms, int first_turn, Terms terms_of) {
    for_each_sum([&](int period, int tile, int input, int part) {
      const auto& stored = span_terms.stored[tile][part % kTermSets][period];
      const GroupTerms terms = terms_of([&](int term) { return stored[part / 2 * C::kTerms + term]; });
      float sum = terms.scale * span.sums[period][tile][input][part];
      if (C::kHasShift)
        sum += (terms.scale * terms.offset + terms.bias) * span.input_sums[period][input][part];
      if (kChunks % (C::kDepthWarps * kSpan) == 0 || first_turn + place_of(part) < turns())
        totals[tile][input][part] += sum;
    });
  }

  // Which of a span's chunks one of this lane's four results belongs to.
  INLINE int place_of(int part) const { return kSpan == 1 ? 0 : (lane % 4 * 2 + part % 2) / kSlots; }

  template <class Visit>
  INLINE static void for_each_sum(Visit visit) {
#pragma unroll
    for (int each = 0; each < kPeriods * C::kTilesPerWarp * kInputTiles * 4; ++each) {
      visit(each / 4 / kInputTiles / C::kTilesPerWarp, each / 4 / kInputTiles % C::kTilesPerWarp,
            each / 4 % kInputTiles, each % 4);
    }
  }

  // Adds up the columns that hold the same input, and leaves the sums in `sums[input][column]`.
  template <class Row>
  INLINE void share_totals(Row* sums, int first_column) const {
#pragma unroll
    for (int each = 0; each < C::kTilesPerWarp * kInputTiles * 4; each += kTermSets) {
      const int tile = each / 4 / kInputTiles, input_tile = each / 4 % kInputTiles, part = each % 4;
      float total = totals[tile][input_tile][part];
      if (kSlots == 1) total += totals[tile][input_tile][part | 1];
#pragma unroll
      for (int distance = 2; 2 * distance >= kSlots && distance > 0; distance /= 2) {
        total += bit_cast<float>(exchange_in_warp(bit_cast<u32>(total), distance));
      }
      const int input = 8 * input_tile + lane % 4 * 2 + part % 2;
      if (input < kInputs) sums[input][first_column + 16 * tile + part / 2 * 8 + lane / 4] = total;
    }
  }
};

// Each bank gets its own copy of the table, so that no two lanes' lookups collide.
template <class C>
INLINE void fill_pair_table(u32* pairs, const typename C::Operand* table, int threads) {
  for (int place = threadIdx.x * 4; place < 256 * 32; place += threads * 4) {
    const int byte = place / 32;
    const u32 entry =
        C::kBits == 8 ? table[byte].bits : table[byte % 16].bits | u32(table[byte / 16].bits) << 16;
    store_lanes(pairs + place, Lanes<u32, 4>{{entry, entry, entry, entry}});
  }
}

// `terms_of(stored)` decodes a group's terms, `activation(m, k)` computes an input, `product(m, k, n)` is one
// exact term of the sum, and `finish(m, n, total)` stores a result.
template <class C, class Stored, class Terms, class Activation, class Product, class Finish>
INLINE void skinny_contraction(const u32* codes, const Stored* stored_terms, const typename C::Operand* table,
                               const typename C::Operand* activations, Terms terms_of, Activation activation,
                               Product product, Finish finish) {
  using Warp = SkinnyWarp<C, Stored>;
  using Operand = typename C::Operand;
  constexpr int kThreads = 32 * C::kColumnWarps * C::kDepthWarps;
  constexpr int kBlockColumns = 16 * C::kColumnWarps * C::kTilesPerWarp;
  constexpr int kRound = Warp::kSpan > C::kChunksInFlight ? Warp::kSpan : C::kChunksInFlight;
  u32* const pairs = reinterpret_cast<u32*>(dynamic_shared_memory());
  Operand* const staged = reinterpret_cast<Operand*>(dynamic_shared_memory() + C::kActivationsOffset);
  const auto partial_sums = reinterpret_cast<float(*)[Warp::kInputs][kBlockColumns]>(dynamic_shared_memory() +
                                                                                     C::kPartialSumsOffset);

  const int lane = threadIdx.x % 32;
  const int depth_warp = threadIdx.x / 32 % C::kDepthWarps;
  const int tile_in_block = threadIdx.x / 32 / C::kDepthWarps * C::kTilesPerWarp;
  Warp warp{codes,
            stored_terms,
            pairs + lane,
            C::kStaging == kDirect ? activations : staged,
            int(blockIdx.x) * (kBlockColumns / 16) + tile_in_block,
            depth_warp,
            lane,
            {}};

  // The activations are asked for first, or they would queue behind the weights.
  for (int place = threadIdx.x * 8; place < Warp::kInputs * C::kDepth && C::kStaging == kCopied;
       place += kThreads * 8) {
    copy_to_shared(staged + place / C::kDepth * C::kInputStride + place % C::kDepth, activations + place);
  }
  typename Warp::Chunk ring[C::kChunksInFlight];
#pragma unroll
  for (int each = 0; each < C::kChunksInFlight; ++each) {
    if (each < warp.turns()) warp.load(ring[each], each);
  }
  typename Warp::SpanTerms next_terms = warp.load_terms(0);
  if constexpr (C::kCoding == kTable) fill_pair_table<C>(pairs, table, kThreads);
#pragma unroll 8
  for (int place = threadIdx.x; place < C::kRows * C::kDepth && C::kStaging == kComputed; place += kThreads) {
    float rest = activation(place / C::kDepth, place % C::kDepth);
#pragma unroll
    for (int piece = 0; piece < C::kPieces; ++piece) {
      rest -= widen(staged[(place / C::kDepth * C::kPieces + piece) * C::kInputStride + place % C::kDepth] =
                        narrow<Operand>(rest));
    }
  }
  if (C::kStaging == kCopied) wait_for_copies();
  if (C::kStaging != kDirect || C::kCoding == kTable) __syncthreads();

#pragma unroll 1
  for (int round = 0; round < Warp::kShare; round += kRound) {
#pragma unroll
    for (int first = 0; first < kRound; first += Warp::kSpan) {
      if (round + first >= warp.turns()) break;
      const typename Warp::SpanTerms terms = next_terms;
      if (round + first + Warp::kSpan < warp.turns())
        next_terms = warp.load_terms(round + first + Warp::kSpan);
      typename Warp::Span span;
      warp.begin(span, round + first);
#pragma unroll
      for (int place = 0; place < Warp::kSpan; ++place) {
        const int turn = round + first + place;
        typename Warp::Chunk& chunk = ring[(first + place) % C::kChunksInFlight];
        if (turn < warp.turns()) warp.consume(span, chunk, place);
        if (turn + C::kChunksInFlight < warp.turns()) warp.load(chunk, turn + C::kChunksInFlight);
      }
      warp.end(span, terms, round + first, terms_of);
    }
  }

  warp.share_totals(partial_sums[depth_warp], 16 * tile_in_block);
  __syncthreads();
  for (int place = threadIdx.x; place < C::kRows * kBlockColumns; place += kThreads) {
    const int m = place / kBlockColumns;
    const int n = blockIdx.x * kBlockColumns + place % kBlockColumns;
    if (n >= C::kColumns) continue;
    float total = 0;
#pragma unroll
    for (int each = C::kPieces * C::kDepthWarps - 1; each >= 0; --each) {
      total +=
          partial_sums[each % C::kDepthWarps][m * C::kPieces + each / C::kDepthWarps][place % kBlockColumns];
    }
    if (total - total != 0) {  // Factoring out the scale turns an infinity into NaN, so do it term by term.
      total = 0;
#pragma unroll 1
      for (int k = 0; k < C::kDepth && total == total; ++k) total += product(m, k, n);
    }
    finish(m, n, total);
  }
}
