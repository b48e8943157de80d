// A few rows of activations times narrow weights, at the speed that the weights can be read.
//
// The weights are the first operand of mma.m16n8k16, and were packed so that a lane's 16-byte load holds its
// own fragments. A warp takes tiles of 16 columns and a share of k, in chunks of 128, with the next chunks
// already on their way into registers. Codes are multiplied as they are; each group's scale is applied to the
// sum:
//
//   sum of x * (scale * (code + offset) + bias)  =  scale * (sum of x * code) + (scale * offset + bias) *
//   (sum of x)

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

  struct Chunk {
    u32 words[C::kTilesPerWarp][2 * C::kBits];
    Lanes<Stored, kTermLanes> terms[C::kTilesPerWarp][kPeriods];
  };

  const u32* codes;
  const Stored* stored_terms;
  const u32* pair_table;  // This lane's copy, one entry every 32 words.
  const Operand* inputs;
  int first_tile;
  int lane;
  float totals[C::kTilesPerWarp][kInputTiles][4];

  INLINE void load(Chunk& chunk, int index) const {
#pragma unroll
    for (int each = 0; each < C::kTilesPerWarp; ++each) {
      const i64 tile = minimum(first_tile + each, kTiles - 1);
#pragma unroll
      for (int word = 0; word < 2 * C::kBits; word += 4) {
        load_once(chunk.words[each] + word,
                  codes + (tile * kChunks + index) * (64 * C::kBits) + word * 32 + lane * 4);
      }
#pragma unroll
      for (int period = 0; period < kPeriods && C::kTerms > 0; ++period) {
        const int group = u32(index * 128 + period * C::kPeriod) / C::kGroupDepth;
        chunk.terms[each][period] =
            load_lanes<kTermLanes>(stored_terms + ((tile * C::kGroups + group) * 8 + lane / 4) * kTermLanes);
      }
    }
  }

  // One register of a step's fragment: a pair of weights.
  INLINE u32 decode(const u32* words, int step, int part) const {
    if constexpr (C::kCoding == kFloat) {
      return words[4 * step + part];
    } else if constexpr (C::kCoding == kTable && C::kBits == 4) {
      return pair_table[(words[step] >> 8 * part & 0xff) * 32];
    } else if constexpr (C::kBits == 4) {
      // A code at the top of the mantissa of 16 makes 16 + code.
      constexpr int kPlace = kIsBfloat ? 3 : 6;
      constexpr u32 kSixteens = kIsBfloat ? 0x41804180 : 0x4c004c00;
      const u32 moved =
          4 * part < kPlace ? words[step] << (kPlace - 4 * part) : words[step] >> (4 * part - kPlace);
      const u32 pair = mask_and_fill(moved, 0x000f000f << kPlace, kSixteens);
      return C::kCentresCodes ? subtract_pairs<kIsBfloat>(pair, kSixteens | 0x00080008 << kPlace) : pair;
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

  template <class Terms>
  INLINE void consume(const Chunk& chunk, int index, Terms terms_of) {
    constexpr u32 kOnes = kIsBfloat ? 0x3f803f80 : 0x3c003c00;
    const u32 ones[4] = {kOnes, kOnes, kOnes, kOnes};
#pragma unroll
    for (int period = 0; period < kPeriods; ++period) {
      float sums[C::kTilesPerWarp][kInputTiles][4] = {};
      float input_sums[kInputTiles][4] = {};
#pragma unroll
      for (int first = period * C::kPeriod / 16; first < (period + 1) * C::kPeriod / 16;
           first += kStepsPerLoad) {
        Lanes<u32, 2 * kStepsPerLoad> x[kInputTiles];
#pragma unroll
        for (int input = 0; input < kInputTiles; ++input) {
          const Operand* row = inputs + minimum(8 * input + lane / 4, kInputs - 1) * C::kInputStride;
          x[input] = load_lanes<2 * kStepsPerLoad>(
              reinterpret_cast<const u32*>(row + index * 128 + first * 16 + lane % 4 * 4 * kStepsPerLoad));
        }
#pragma unroll
        for (int step = 0; step < kStepsPerLoad; ++step) {
#pragma unroll
          for (int tile = 0; tile < C::kTilesPerWarp; ++tile) {
            u32 weights[4];
#pragma unroll
            for (int part = 0; part < 4; ++part)
              weights[part] = decode(chunk.words[tile], first + step, part);
#pragma unroll
            for (int input = 0; input < kInputTiles; ++input)
              multiply_tiles<kIsBfloat>(sums[tile][input], weights, x[input][2 * step],
                                        x[input][2 * step + 1]);
          }
#pragma unroll
          for (int input = 0; input < kInputTiles && C::kHasShift; ++input)
            multiply_tiles<kIsBfloat>(input_sums[input], ones, x[input][2 * step], x[input][2 * step + 1]);
        }
      }
#pragma unroll
      for (int tile = 0; tile < C::kTilesPerWarp; ++tile) {
#pragma unroll
        for (int part = 0; part < 4; ++part) {
          const GroupTerms terms =
              terms_of([&](int term) { return chunk.terms[tile][period][part / 2 * C::kTerms + term]; });
          const float shift = terms.scale * terms.offset + terms.bias;
#pragma unroll
          for (int input = 0; input < kInputTiles; ++input) {
            const float scaled = terms.scale * sums[tile][input][part];
            totals[tile][input][part] += C::kHasShift ? scaled + shift * input_sums[input][part] : scaled;
          }
        }
      }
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
  constexpr int kShare = (Warp::kChunks + C::kDepthWarps - 1) / C::kDepthWarps;
  u32* const pairs = reinterpret_cast<u32*>(dynamic_shared_memory());
  Operand* const staged = reinterpret_cast<Operand*>(dynamic_shared_memory() + C::kActivationsOffset);
  const auto partial_sums = reinterpret_cast<float(*)[Warp::kInputs][kBlockColumns]>(dynamic_shared_memory() +
                                                                                     C::kPartialSumsOffset);

  const int lane = threadIdx.x % 32;
  const int depth_warp = threadIdx.x / 32 % C::kDepthWarps;
  const int tile_in_block = threadIdx.x / 32 / C::kDepthWarps * C::kTilesPerWarp;
  const int first_chunk = depth_warp * kShare;
  const int chunks =
      Warp::kChunks % C::kDepthWarps == 0 ? kShare : minimum(kShare, Warp::kChunks - first_chunk);
  Warp warp{codes,
            stored_terms,
            pairs + lane,
            C::kStaging == kDirect ? activations : staged,
            int(blockIdx.x) * kBlockColumns / 16 + tile_in_block,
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
    if (each < chunks) warp.load(ring[each], first_chunk + each);
  }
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
  for (int done = 0; done < chunks; done += C::kChunksInFlight) {
#pragma unroll
    for (int each = 0; each < C::kChunksInFlight; ++each) {
      if (done + each < chunks) warp.consume(ring[each], first_chunk + done + each, terms_of);
      if (done + each + C::kChunksInFlight < chunks)
        warp.load(ring[each], first_chunk + done + each + C::kChunksInFlight);
    }
  }

#pragma unroll
  for (int each = 0; each < C::kTilesPerWarp * Warp::kInputTiles * 4; ++each) {
    const int tile = each / 4 / Warp::kInputTiles, input_tile = each / 4 % Warp::kInputTiles, part = each % 4;
    const int input = 8 * input_tile + lane % 4 * 2 + part % 2;
    if (input < Warp::kInputs)
      partial_sums[depth_warp][input][16 * (tile_in_block + tile) + part / 2 * 8 + lane / 4] =
          warp.totals[tile][input_tile][part];
  }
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
