// Kernels for AMD listings, with one planted fault each, and clean ones.
#define THREAD (__builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x())
#define BLOCK __attribute__((reqd_work_group_size(256, 1, 1)))

BLOCK kernel void clean_copy(const global float4* in, global float4* out) { out[THREAD] = in[THREAD]; }

BLOCK __attribute__((amdgpu_num_vgpr(16))) kernel void spills(const global float* in, global float* out, int rounds) {
  float state[40];
  for (int j = 0; j < 40; ++j) state[j] = in[THREAD] + j;
  for (int round = 0; round < rounds; ++round) {
    for (int j = 0; j < 40; ++j) state[j] += state[(j + 7) % 40];
  }
  float sum = 0;
  for (int j = 0; j < 40; ++j) sum += state[j];
  out[THREAD] = sum;
}

BLOCK kernel void low_occupancy(const global float4* in, global float4* out) {
  local float4 tile[4096];
  tile[THREAD % 4096] = in[THREAD];
  __builtin_amdgcn_s_barrier();
  out[THREAD] = tile[(THREAD + 1) % 4096];
}

BLOCK kernel void matrix_cores(const global float* a, const global float* b, global float4* out) {
  out[THREAD] = __builtin_amdgcn_mfma_f32_16x16x4f32(a[THREAD], b[THREAD], (float4)0, 0, 0, 0);
}
