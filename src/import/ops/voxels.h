#pragma once

// Sparse convolution and pooling, as maps, scans and scatters. A set of voxels is indexed by a bit for each
// cell of its grid, and by how many bits come before each word of them. So finding a neighbour takes two or
// three loads, and the voxels that a strided layer makes come out in the order of their coordinates.

#include "import/ops/windows.h"

namespace fusewright {

inline constexpr int64_t kMostGridCells = int64_t{1} << 33;

struct VoxelIndex {
  Shape grid;  // The batch, and then each spatial extent.
  ValueId bits;
  ValueId totals;               // Of the bits up to the end of each word.
  std::optional<ValueId> rows;  // Of the voxel with each rank, unless the voxels are in order.

  Expr count(const Builder& builder) const;  // Of distinct voxels.
  // As an int32, which is negative if the cell is empty or outside the grid.
  Expr row_at(const Builder& builder, const std::vector<Expr>& coordinates) const;
};

// `voxels` is int32 [count, 1 + spatial], batch first.
std::vector<Expr> voxel_coordinates(const Builder& builder, ValueId voxels, Expr row);
Expr is_within_grid(const std::vector<Expr>& coordinates, const Shape& grid);

// If two voxels are equal, its count is too low and nothing else about it means anything.
VoxelIndex indexed_voxels(Builder& builder, ValueId voxels, const Shape& grid);

Shape strided_grid(const Shape& grid, const Window& window);

// The cells of strided_grid() whose windows hold a voxel, and then those cells as `count` voxels.
VoxelIndex reached_cells(Builder& builder, ValueId voxels, const Shape& grid, const Window& window);
ValueId reached_voxels(Builder& builder, ValueId voxels, const Window& window, const VoxelIndex& reached,
                       Expr count);

// int32 [targets, taps]: the row of the source that each tap reads, or a negative number. An inverse table
// runs from a strided layer's results back to its inputs.
ValueId neighbour_table(Builder& builder, const VoxelIndex& source, ValueId targets, const Window& window,
                        bool is_inverse);

// The features are [rows, channels], and the weight [out, taps, in].
ValueId sparse_convolution(Builder& builder, ValueId features, ValueId table, ValueId weight);
ValueId sparse_max_pool(Builder& builder, ValueId features, ValueId table);
ValueId densified(Builder& builder, ValueId features, const VoxelIndex& index);  // [batch, channels, ...]

}  // namespace fusewright
