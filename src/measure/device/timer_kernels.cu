// The kernels that surround a timed call.

// Holds the stream until the host has queued the whole call. The limit frees a call that waits for the GPU.
extern "C" __global__ void fusewright_gate(const volatile int* released, int ticket,
                                           unsigned long long limit_ns) {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do {
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  } while (*released != ticket && now - start < limit_ns);
}

// Marks the place in the stream at which a watched call returned.
extern "C" __global__ void fusewright_returned() {}

// Reads zeros, with four loads in flight per thread. The store that never happens keeps the loads alive.
__device__ __forceinline__ void read_all(const uint4* __restrict__ data, long long count, int* never) {
  const long long stride = (long long)gridDim.x * blockDim.x * 4;
  unsigned seen = 0;
  for (long long first = (long long)blockIdx.x * blockDim.x * 4 + threadIdx.x; first < count;
       first += stride) {
    uint4 words[4] = {};
#pragma unroll
    for (int step = 0; step < 4; ++step) {
      if (first + step * blockDim.x < count) words[step] = data[first + step * blockDim.x];
    }
#pragma unroll
    for (int step = 0; step < 4; ++step)
      seen |= words[step].x | words[step].y | words[step].z | words[step].w;
  }
  if (seen != 0) *never = 1;
}

extern "C" __global__ void fusewright_empty_l2(const uint4* data, long long count, int* never) {
  read_all(data, count, never);
}

extern "C" __global__ void fusewright_plain_read(const uint4* data, long long count, int* never) {
  read_all(data, count, never);
}
