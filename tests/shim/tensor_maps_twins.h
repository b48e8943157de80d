// Stands in for emit/cuda/device/tensor_maps.cuh, with the timing that hopper_twins.h describes.

struct TensorMap {
  const char* first;
  i64 bytes_between_rows;
  int rows, columns, panel_rows;
  char unused[100];
};

inline char* shared_memory_for_panels() { return dynamic_shared_memory(); }

inline void make_tensor_map(TensorMap* map, TensorMap&, const void* first, int rows, int columns,
                            i64 bytes_between_rows, int panel_rows) {
  if ((long(first) | bytes_between_rows) % 16 != 0 || bytes_between_rows < 0 || panel_rows > 256) abort();
  *map = {static_cast<const char*>(first), bytes_between_rows, rows, columns, panel_rows};
}

namespace shim {

// The piece of 16 bytes that would be this far into shared memory if there were no swizzle.
inline SixteenBytes& swizzled(long piece) {
  return reinterpret_cast<SixteenBytes*>(block.shared)[piece ^ piece / 8 % 8];
}

struct Panels {
  long first;
  long between;

  Panels operator+(int pieces) const { return {first + pieces, between}; }
  u64 packed() const { return first | between << 32; }
};

inline int own_row(int each) { return threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4 + each / 2 % 2 * 8; }
inline int own_column(int each) { return each / 4 * 8 + threadIdx.x % 4 * 2 + each % 2; }

template <class Element, int kCount>
__attribute__((optimize("O2"))) void multiply_panels(const Multiplication& work) {
  for (int each = 0; each < kCount; ++each) {
    float& own = static_cast<float*>(work.sums)[each];
    double sum = work.adds ? own : 0;
    for (int half = 0; half < 2; ++half) {
      const SixteenBytes a = swizzled(u32(work.left) + 8 * own_row(each) + half);
      const SixteenBytes b = swizzled(u32(work.right) + 8 * own_column(each) + half);
      for (int word = 0; word < 4; ++word) sum += multiply_words<Element>(a.words[word], b.words[word]);
    }
    own = sum;
  }
}

template <class Element, int kCount>
__attribute__((optimize("O2"))) void multiply_registers(const Multiplication& work) {
  memcpy(block.exchanged[threadIdx.x], reinterpret_cast<const void*>(work.left), 16);
  wait_for_warp();
  const auto* row_owners = block.exchanged + threadIdx.x / 4 * 4;
  for (int each = 0; each < kCount; ++each) {
    const int column = own_column(each);
    const long first = u32(work.right) + column / 64 * (work.right >> 32) + column % 64 / 8;
    const auto element = [&](int row) {
      return swizzled(first + 8 * row).words[column % 8 / 2] >> column % 2 * 16 & 0xffff;
    };
    float& own = static_cast<float*>(work.sums)[each];
    double sum = work.adds ? own : 0;
    for (int word = 0; word < 8; ++word) {
      sum += multiply_words<Element>(row_owners[word % 4][word / 4 * 2 + each / 2 % 2],
                                     element(2 * word) | element(2 * word + 1) << 16);
    }
    own = sum;
  }
  wait_for_warp();
}

}  // namespace shim

inline void copy_panel(void* to, const TensorMap* map, int start, int row, int column, Barrier& barrier) {
  const long offset = static_cast<char*>(to) - shim::block.shared;
  if (offset % 1024 != 0 || start < 0) abort();
  for (int piece = 0; piece < 8 * map->panel_rows; ++piece) {
    const int own_row = row + piece / 8, own_column = column + piece % 8 * 8;
    const char* from = map->first + 16L * start + own_row * map->bytes_between_rows + 2 * own_column;
    shim::swizzled(offset / 16 + piece) = own_row < map->rows && own_column < map->columns
                                              ? *reinterpret_cast<const SixteenBytes*>(from)
                                              : SixteenBytes{};
  }
  barrier.count(0, -128 * map->panel_rows);
}

inline shim::Panels describe_panels(const void* first, int panel_rows) {
  return {(static_cast<const char*>(first) - shim::block.shared) / 16, 8 * panel_rows};
}

inline void pass_threads(int number, int threads) {
  shim::Barrier& barrier = shim::numbered_barriers[number];
  ++shim::block.progress;
  if (++barrier.waiting == threads) barrier = {0, barrier.round + 1};
}

template <class Element, int kCount>
void multiply_operands(float (&sums)[kCount], shim::Panels left, shim::Panels right, int adds) {
  shim::start_multiplication(shim::multiply_panels<Element, kCount>, sums, left.packed(), right.packed(),
                             adds);
}

template <class Element, int kCount>
void multiply_by_rows(float (&sums)[kCount], const unsigned (&left)[4], shim::Panels right, int adds) {
  shim::start_multiplication(shim::multiply_registers<Element, kCount>, sums, u64(left), right.packed(),
                             adds);
}
