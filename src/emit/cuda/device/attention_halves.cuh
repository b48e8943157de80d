// Turns an attention's float32 operands into float16 pairs. Each tile of P::kBlockKeys rows has one scale, a
// power of two, and a row becomes its high halves and then its low ones.
//
// A tile that this would not do justice to gets a scale of NaN, which spoils every result that it touches. A
// later kernel works those out plainly.

template <class P, int kFeatures, class RowAt>
INLINE void split_tile(RowAt row_at, f16* halves, int batch, int first_row, int rows, float& stored_scale) {
  constexpr int kInRow = kFeatures / 4, kOwn = (P::kBlockKeys * kInRow + P::kThreads - 1) / P::kThreads;
  // Any data has a few elements near zero. More than this many are a row or a column of another magnitude.
  constexpr float kMostFaint = kFeatures < 16 ? kFeatures : 16;
  if (first_row >= rows) return;
  const int end_row = minimum(first_row + P::kBlockKeys, rows);
  Lanes<float, 4> own[kOwn];
  const auto for_each_piece = [&](auto visit) {
#pragma unroll
    for (int each = 0; each < kOwn; ++each) {
      const unsigned piece = each * P::kThreads + threadIdx.x;
      visit(own[each], int(first_row + piece / kInRow), piece % kInRow * 4);
    }
  };
  const auto over_tile = [&](auto measure, auto combine) {
    float state = 0;
#pragma unroll
    for (int each = 0; each < 4 * kOwn; ++each)
      state = combine(state, measure(fabsf(own[each / 4][each % 4])));
    return combine_across_columns<1, P::kThreads, true>(state, combine);
  };
  for_each_piece([&](Lanes<float, 4>& piece, int row, int feature) {
    piece = load_lanes<4>(row_at(batch, minimum(row, rows - 1)) + feature, row < end_row);
  });

  // The largest element lands between 2^14 and 2^15. One 2^-20 of that keeps 19 bits, and one 2^-40 none.
  const float largest =
      over_tile([](float size) { return size; }, [](float a, float b) { return maximum(a, b); });
  const float scale = largest == 0 ? 1 : bit_cast<float>(bit_cast<u32>(largest) & 0x7f800000) * 0x1p-14f;
  const float inverse = bit_cast<float>(0x7f000000 - bit_cast<u32>(scale));
  const float faint = over_tile(
      [&](float size) {
        return size == 0 || size >= scale * 0x1p-6f ? 0 : size >= scale * 0x1p-26f ? 1 : kMostFaint;
      },
      [](float a, float b) { return a + b; });
  const bool is_safe = scale > 0x1p-100f && scale < 0x1p80f && faint < kMostFaint;
  if (threadIdx.x == 0) stored_scale = is_safe ? scale : bit_cast<float>(0x7fffffffu);

  for_each_piece([&](const Lanes<float, 4>& piece, int row, int feature) {
    if (row >= end_row) return;
    Lanes<f16, 4> high, low;
#pragma unroll
    for (int lane = 0; lane < 4; ++lane) {
      high[lane] = narrow<f16>(piece[lane] * inverse);
      low[lane] = narrow<f16>(piece[lane] * inverse - widen(high[lane]));
    }
    f16* const to = halves + (i64(batch) * rows + row) * (2 * kFeatures) + feature;
    store_lanes(to, high);
    store_lanes(to + kFeatures, low);
  });
}

// There is a block, and a scale, for each batch, tile and operand, in that order.
template <class P, class Query, class Key, class Value>
INLINE void split_operands(int rows, int keys, Query query_at, Key key_at, Value value_at, f16* of_queries,
                           f16* of_keys, f16* of_values, float* scales) {
  const unsigned tiles = (maximum(rows, keys) + P::kBlockKeys - 1) / P::kBlockKeys, operand = blockIdx.x % 3;
  const int batch = blockIdx.x / 3 / tiles, first = blockIdx.x / 3 % tiles * P::kBlockKeys;
  if (operand == 0) split_tile<P, P::kDepth>(query_at, of_queries, batch, first, rows, scales[blockIdx.x]);
  if (operand == 1) split_tile<P, P::kDepth>(key_at, of_keys, batch, first, keys, scales[blockIdx.x]);
  if (operand == 2) split_tile<P, P::kColumns>(value_at, of_values, batch, first, keys, scales[blockIdx.x]);
}
