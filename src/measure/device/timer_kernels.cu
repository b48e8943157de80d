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

// Both read zeros. The store that never happens keeps the loads alive.
extern "C" __global__ void fusewright_empty_l2(const uint4* data, int count, int* never) {
  unsigned seen = 0;
#pragma unroll 4
  for (int index = blockIdx.x * blockDim.x + threadIdx.x; index < count; index += gridDim.x * blockDim.x) {
    const uint4 word = data[index];
    seen |= word.x | word.y | word.z | word.w;
  }
  if (seen != 0) *never = 1;
}

// Each thread makes four loads, which bypass L1.
extern "C" __global__ void fusewright_plain_read(const uint4* data, int count, int* never) {
  uint4 words[4];
#pragma unroll
  for (int step = 0; step < 4; ++step) {
    const uint4* from = data + min(int((blockIdx.x * 4 + step) * blockDim.x + threadIdx.x), count - 1);
    asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0,%1,%2,%3}, [%4];"
                 : "=r"(words[step].x), "=r"(words[step].y), "=r"(words[step].z), "=r"(words[step].w)
                 : "l"(from));
  }
  unsigned seen = 0;
#pragma unroll
  for (const uint4& word : words) seen |= word.x | word.y | word.z | word.w;
  if (seen != 0) *never = 1;
}
