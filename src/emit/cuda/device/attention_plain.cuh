// Attention with nothing shared: slow, and always right. A thread has P::kOwnColumns of one query's columns,
// and works them out if is_wanted() says so of the first.

template <class P, class Real, class Query, class Key, class Value, class Score, class Finish, class IsWanted>
INLINE void attend_plainly(i64 batches, int rows, int keys, Query query_at, Key key_at, Value value_at,
                           Score score_of, Finish finish, IsWanted is_wanted) {
  constexpr int kThreadsOfQuery = P::kColumns / P::kOwnColumns;
  const i64 thread = i64(blockIdx.x) * P::kThreads + threadIdx.x, place = thread / kThreadsOfQuery;
  const int batch = place / rows, row = place % rows, first = thread % kThreadsOfQuery * P::kOwnColumns;
  if (place >= batches * rows || !is_wanted(batch, row, first)) return;
  const auto wide = [](auto element) -> Real {
    if constexpr (sizeof element == 2) return widen(element);
    if constexpr (sizeof element != 2) return element;
  };
  const Real lowest = bit_cast<float>(0xff800000u);
  const auto* query = query_at(batch, row);
  Real sums[P::kOwnColumns] = {}, largest = lowest, total = 0;
#pragma unroll 1
  for (int key = 0; key < keys; ++key) {
    const auto* features = key_at(batch, key);
    Real product = 0;
#pragma unroll 8
    for (int feature = 0; feature < P::kDepth; ++feature)
      product += wide(query[feature]) * wide(features[feature]);
    const Real score = score_of(batch, row, key, product);
    if (score == lowest) continue;
    const Real next = maximum(largest, score), kept = exp(largest - next), weight = exp(score - next);
    const auto* values = value_at(batch, key) + first;
#pragma unroll
    for (int each = 0; each < P::kOwnColumns; ++each)
      sums[each] = sums[each] * kept + weight * wide(values[each]);
    total = total * kept + weight;
    largest = next;
  }
#pragma unroll
  for (int each = 0; each < P::kOwnColumns; ++each)
    finish(batch, row, first + each, sums[each] / total, total);
}
