// Combines the states of the blocks that share a row, each of which all its threads hold.
template <int kBlocks, class State, class Combine>
INLINE State combine_across_cluster(State state, Combine combine) {
  __shared__ State parts[kBlocks];
  wait_for_cluster();  // A block's shared memory exists only once it has started.
  if (threadIdx.x < kBlocks) *in_block(&parts[blockIdx.x % kBlocks], threadIdx.x) = state;
  wait_for_cluster();
  state = parts[threadIdx.x % kBlocks];
#pragma unroll
  for (int distance = kBlocks / 2; distance > 0; distance /= 2)
    state = combine(state, exchanged(state, distance));
  return state;
}
