// Attention with a thread for each query and nothing shared: slow, and always right.

template <class P, class Real, class Query, class Key, class Value, class Score, class Finish>
INLINE void attend_plainly(i64 batches, int rows, int keys, Query query_at, Key key_at, Value value_at,
                           Score score_of, Finish finish) {
  const i64 place = i64(blockIdx.x) * P::kThreads + threadIdx.x;
  if (place >= batches * rows) return;
  const int batch = place / rows, row = place % rows;
  const Real lowest = bit_cast<float>(0xff800000u);
  Real query[P::kDepth], sums[P::kColumns] = {}, largest = lowest, total = 0;
  for (int feature = 0; feature < P::kDepth; ++feature) query[feature] = widen(query_at(batch, row)[feature]);
  for (int key = 0; key < keys; ++key) {
    const auto* features = key_at(batch, key);
    Real product = 0;
#pragma unroll 8
    for (int feature = 0; feature < P::kDepth; ++feature) product += query[feature] * widen(features[feature]);
    const Real score = score_of(batch, row, key, product);
    if (score == lowest) continue;
    const Real next = maximum(largest, score), kept = exp(largest - next), weight = exp(score - next);
    const auto* values = value_at(batch, key);
#pragma unroll 8
    for (int column = 0; column < P::kColumns; ++column)
      sums[column] = sums[column] * kept + weight * widen(values[column]);
    total = total * kept + weight;
    largest = next;
  }
#pragma unroll 1
  for (int column = 0; column < P::kColumns; ++column) finish(batch, row, column, sums[column] / total, total);
}
