// More of sm_90a: tiled copies through tensor maps that the kernel makes itself.
// The tests replace this file with twins that run on the host.
//
// A copy brings a panel: rows of 64 16-bit elements, where piece p of 16 bytes of row r lies at p ^ r % 8.

struct alignas(128) TensorMap {
  unsigned words[32];
};

// Panels start at multiples of 1024 bytes. This may skip that many.
INLINE char* shared_memory_for_panels() {
  return dynamic_shared_memory() + (-shared_address(dynamic_shared_memory()) & 1023);
}

// A whole warp describes matrices of `rows` by `columns` that start any multiple of 16 bytes after `first`.
// `draft` is in shared memory.
INLINE void make_tensor_map(TensorMap* map, TensorMap& draft, const void* first, int rows, int columns,
                            i64 bytes_between_rows, int panel_rows) {
  draft.words[threadIdx.x % 32] = 0;
  __syncwarp();
#define SET(field, bits, value) \
  "tensormap.replace.tile." #field ".shared::cta.b1024.b" #bits " [%0], " value ";"
  // clang-format off
  if (threadIdx.x % 32 == 0) {
    asm volatile(SET(global_address, 64, "%1") SET(rank, 32, "2")
                 SET(box_dim, 32, "0, 64") SET(box_dim, 32, "1, %5") SET(box_dim, 32, "2, 1")
                 SET(global_dim, 32, "0, %3") SET(global_dim, 32, "1, %2") SET(global_dim, 32, "2, 0x7fffffff")
                 SET(global_stride, 64, "0, %4") SET(global_stride, 64, "1, 16")
                 SET(element_stride, 32, "0, 1") SET(element_stride, 32, "1, 1") SET(element_stride, 32, "2, 1")
                 SET(elemtype, 32, "1") SET(interleave_layout, 32, "0") SET(swizzle_mode, 32, "3") SET(fill_mode, 32, "0")
                 :: "r"(shared_address(&draft)), "l"(first), "r"(rows), "r"(columns), "l"(bytes_between_rows), "r"(panel_rows)
                 : "memory");
  }
  // clang-format on
#undef SET
  __syncwarp();
  asm volatile(
      "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], "
      "128;"
      "fence.proxy.tensormap::generic.acquire.gpu [%0], 128;"
      "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;" ::"l"(map),
      "r"(shared_address(&draft))
      : "memory");
  __syncwarp();
}

// One thread starts copying from the matrix `start` times 16 bytes on. What lies outside it arrives as zeros.
INLINE void copy_panel(void* to, const TensorMap* map, int start, int row, int column, Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4}], "
      "[%5];" ::"r"(shared_address(to)),
      "l"(map), "r"(column), "r"(row), "r"(start), "r"(shared_address(&barrier))
      : "memory");
}

// An operand of wgmma in neighbouring panels. Adding n moves it on by n times 16 bytes.
INLINE u64 describe_panels(const void* first, int panel_rows) {
  return u64(1) << 62 | describe_operand(first, 8 * panel_rows, 64);
}

// Counts at a numbered barrier without waiting.
INLINE void pass_threads(int number, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(number), "r"(threads) : "memory");
}
