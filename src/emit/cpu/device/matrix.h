// The skeleton of a matmul or convolution. A block packs panels of the right factor, a slice of the depth at
// a time, and sums their products with rows of the left factor in registers.

template <class T, int kVectorBytes, int kVectors, int kRegisterRows, int kPanels, int kBlockRows>
struct MatrixTiling {
  typedef T Vector __attribute__((vector_size(kVectorBytes)));
  static constexpr int kPanelColumns = kVectors * kVectorBytes / sizeof(T);
  static constexpr int kBlockColumns = kPanels * kPanelColumns;
  // Each slice is summed from zero, which also keeps the rounding error small.
  static constexpr int kSlice = 256;

  static __attribute__((noinline)) void multiply(const T* const* rows, const Vector* panel, int depth,
                                                 Vector* totals) {
    Vector sums[kRegisterRows][kVectors] = {};
    for (int k = 0; k < depth; ++k) {
#pragma GCC unroll 8
      for (int row = 0; row < kRegisterRows; ++row) {
#pragma GCC unroll 4
        for (int each = 0; each < kVectors; ++each)
          sums[row][each] += rows[row][k] * panel[k * kVectors + each];
      }
    }
#pragma GCC unroll 8
    for (int row = 0; row < kRegisterRows; ++row) {
#pragma GCC unroll 4
      for (int each = 0; each < kVectors; ++each) totals[row * kPanels * kVectors + each] += sums[row][each];
    }
  }

  // `left_row` gives part of a row, where it lies or in the space that it is handed.
  template <class Index, class DepthOf, class LeftRow, class PackRight, class Finish>
  static void run(i64 first_block, i64 end_block, Index rows, Index columns, DepthOf depth_of,
                  LeftRow left_row, PackRight pack_right, Finish finish) {
    const i64 blocks_down = (rows + kBlockRows - 1) / kBlockRows;
    const i64 blocks_across = (columns + kBlockColumns - 1) / kBlockColumns;
    alignas(64) T panels[kPanels][kSlice * kPanelColumns] = {};
    alignas(64) T spare_rows[kRegisterRows][kSlice];
    for (i64 block = first_block; block < end_block; ++block) {
      const Index batch = block / blocks_down / blocks_across;
      const Index depth = depth_of(batch);
      const Index top = block / blocks_across % blocks_down * kBlockRows;
      const Index first = block % blocks_across * kBlockColumns;
      const int height = minimum<Index>(kBlockRows, rows - top);
      const int width = minimum<Index>(kBlockColumns, columns - first);
      alignas(64) T totals[kBlockRows][kBlockColumns] = {};
      for (Index start = 0; start < depth; start += kSlice) {
        const int slice = minimum<Index>(kSlice, depth - start);
        for (int column = 0; column < width; column += kPanelColumns)
          pack_right(batch, first + column, minimum(kPanelColumns, width - column), start, slice,
                     panels[column / kPanelColumns]);
        for (int row = 0; row < height; row += kRegisterRows) {
          const T* left[kRegisterRows];
          for (int each = 0; each < kRegisterRows; ++each)
            left[each] =
                left_row(batch, top + minimum(row + each, height - 1), start, slice, spare_rows[each]);
          for (int column = 0; column < width; column += kPanelColumns)
            multiply(left, (const Vector*)panels[column / kPanelColumns], slice,
                     (Vector*)&totals[row][column]);
        }
      }
      for (int row = 0; row < height; ++row) finish(batch, top + row, first, width, totals[row]);
    }
  }
};
