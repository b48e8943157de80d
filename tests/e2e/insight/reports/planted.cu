// Kernels with one planted fault each, and clean ones. -DFIXED removes the faults and keeps the names.
#include <cuda_fp16.h>

#include <cstdio>

#ifdef FIXED
constexpr bool kFixed = true;
#else
constexpr bool kFixed = false;
#endif

__global__ void fill(float* out, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = (i * 2654435761u >> 8) * 0x1p-24f;
}

__global__ void clean_copy(const float4* in, float4* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[i];
}

__global__ void scalar_copy(const float* in, float* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[i];
}

__global__ void uncoalesced(const float* in, float* out, int side) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[kFixed ? i : i % side * side + i / side];
}

__global__ void bank_conflicts(const float* in, float* out) {
  __shared__ volatile float tile[32][kFixed ? 33 : 32];
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const int lane = threadIdx.x % 32;
  for (int row = threadIdx.x / 32; row < 32; row += 8) tile[row][lane] = in[i] + row;
  __syncthreads();
  float sum = 0;
#pragma unroll 4
  for (int column = 0; column < 32; ++column) sum += tile[lane][column];
  out[i] = sum;
}

__global__ void __launch_bounds__(256, kFixed ? 2 : 8) spills(const float* in, float* out, int rounds) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  float state[48];
  for (int j = 0; j < 48; ++j) state[j] = in[i] + j;
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
    for (int j = 0; j < 48; ++j) state[j] = fminf(state[j], state[(j + 7) % 48] + 1.0f);
  }
  float sum = 0;
  for (int j = 0; j < 48; ++j) sum += state[j];
  out[i] = sum;
}

__global__ void small_grid(const float4* in, float4* out, int count) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) out[i] = in[i];
}

// A 64x64 tile per block and 4x4 per thread, on the FMA units.
__global__ void idle_tensor_cores(const half* a, const half* b, float* out, int side) {
  __shared__ float a_tile[64][32], b_tile[32][64];
  const int x = threadIdx.x % 16, y = threadIdx.x / 16;
  float sum[4][4] = {};
  for (int k0 = 0; k0 < side; k0 += 32) {
    for (int i = threadIdx.x; i < 2048; i += 256) {
      a_tile[i / 32][i % 32] = a[(blockIdx.y * 64 + i / 32) * side + k0 + i % 32];
      b_tile[i / 64][i % 64] = b[(k0 + i / 64) * side + blockIdx.x * 64 + i % 64];
    }
    __syncthreads();
#pragma unroll 4
    for (int k = 0; k < 32; ++k) {
      for (int r = 0; r < 4; ++r) {
        for (int c = 0; c < 4; ++c) sum[r][c] += a_tile[y * 4 + r][k] * b_tile[k][x * 4 + c];
      }
    }
    __syncthreads();
  }
  for (int r = 0; r < 4; ++r) {
    float* row = out + (blockIdx.y * 64 + y * 4 + r) * side + blockIdx.x * 64;
    reinterpret_cast<float4*>(row)[x] = make_float4(sum[r][0], sum[r][1], sum[r][2], sum[r][3]);
  }
}

__global__ void divergence(const unsigned* in, unsigned* out, int rounds) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned value = in[i];
  if ((kFixed ? blockIdx.x : threadIdx.x) % 8 == 0) {
#pragma unroll 4
    for (int round = 0; round < rounds; ++round) value = (value ^ value >> 7) + round;
  }
  out[i] = value;
}

// Launched with 100 KB of shared memory per block, which it does not need.
__global__ void low_occupancy(const float4* in, float4* out) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[i];
}

__global__ void double_literals(const float* in, float* out, int rounds) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  float value = in[i];
#pragma unroll 4
  for (int round = 0; round < rounds; ++round)
    value = kFixed ? value * 0.9f + 0.1f : float(value * 0.9 + 0.1);
  out[i] = value;
}

int main() {
  constexpr int kCount = 1 << 26;
  float *in = nullptr, *out = nullptr;
  cudaMalloc(&in, kCount * sizeof(float));
  cudaMalloc(&out, kCount * sizeof(float));
  auto* in4 = reinterpret_cast<float4*>(in);
  auto* out4 = reinterpret_cast<float4*>(out);
  fill<<<kCount / 256, 256>>>(in, kCount);
  clean_copy<<<kCount / 1024, 256>>>(in4, out4);
  scalar_copy<<<kCount / 256, 256>>>(in, out);
  uncoalesced<<<4096 * 4096 / 256, 256>>>(in, out, 4096);
  bank_conflicts<<<16384, 256>>>(in, out);
  spills<<<8448, 256>>>(in, out, 16);
  small_grid<<<kFixed ? 4096 : 8, 1024>>>(in4, out4, 1 << 22);
  idle_tensor_cores<<<dim3(32, 32), 256>>>(reinterpret_cast<half*>(in), reinterpret_cast<half*>(in), out,
                                           2048);
  divergence<<<16384, 256>>>(reinterpret_cast<unsigned*>(in), reinterpret_cast<unsigned*>(out), 512);
  cudaFuncSetAttribute(low_occupancy, cudaFuncAttributeMaxDynamicSharedMemorySize, 100 << 10);
  low_occupancy<<<32768, 128, kFixed ? 0 : 100 << 10>>>(in4, out4);
  double_literals<<<16384, 256>>>(in, out, 64);
  float first[4];
  const cudaError_t status = cudaMemcpy(first, out, sizeof first, cudaMemcpyDeviceToHost);
  std::printf("%s\n", cudaGetErrorString(status));
  return status != cudaSuccess;
}
