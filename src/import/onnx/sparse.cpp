// The operators of the "fusewright" domain, which docs/engines.md defines.

#include <algorithm>

#include "base/text.h"
#include "import/onnx/operator.h"
#include "import/ops/movement.h"
#include "ir/printer.h"

namespace fusewright::onnx {
namespace {

// A strided layer can give more voxels than it takes: 3.4 times as many if they are scattered, with the usual
// window. This many times --max-voxels is the most that any level may have.
constexpr int64_t kMostVoxelGrowth = 4;

Integers bounded_list(Operator& op, const char* name, size_t count, int64_t least, int64_t most) {
  Integers values = op.integers(name);
  if (values.size() != count ||
      std::ranges::any_of(values, [&](int64_t value) { return value < least || value > most; }))
    throw Unsupported(fmt::format("its '{}' must have {} numbers from {} to {}", name, count, least, most));
  return values;
}

size_t spatial_rank(const Operator& op, size_t voxels) {
  require(
      op.dtype(voxels) == DType::kI32 && op.rank(voxels) == 2 && op.shape(voxels)[1]->range.within({2, 5}),
      "its voxels are not int32 [count, 1 + spatial dimensions]");
  return known_size(op.shape(voxels)[1]) - 1;
}

Shape grid_of(Operator& op, size_t voxels) {
  const Integers extents =
      concatenated(bounded_list(op, "batch_size", 1, 1, 1 << 20),
                   bounded_list(op, "spatial_shape", spatial_rank(op, voxels), 1, 1 << 20));
  return {extents.begin(), extents.end()};
}

Window window_of(Operator& op) {
  const size_t spatial = spatial_rank(op, 0);
  return {bounded_list(op, "kernel_shape", spatial, 1, 15), bounded_list(op, "strides", spatial, 1, 1024),
          bounded_list(op, "pads", spatial, 0, 1024), bounded_list(op, "dilations", spatial, 1, 1024)};
}

// Layers that have the same voxels share one index.
const VoxelIndex& index_of(Operator& op, size_t input, const Shape& grid) {
  const ValueId voxels = op.input(input);
  const std::string key = fmt::format("{} {}", voxels, to_string(grid));
  auto& known = op.context.voxel_indices;
  if (known.contains(key)) return known.at(key);
  Builder& builder = op.builder;
  const Expr count = op.shape(input)[0];
  op.context.check(
      {count},
      [&](const Index& row) { return is_within_grid(voxel_coordinates(builder, voxels, row[0]), grid); },
      fmt::format("a voxel lies outside the grid: its batch and coordinates must be from 0 to below {}",
                  to_string(grid)));
  const VoxelIndex& index = known.emplace(key, indexed_voxels(builder, voxels, grid)).first->second;
  op.context.check(
      {}, [&](const Index&) { return equal(index.count(builder), cast(count, DType::kI32)); },
      "two voxels have the same coordinates. Merge duplicates first.");
  return index;
}

ValueId sparse_sites(Operator& op) {
  Context& context = op.context;
  const Window window = window_of(op);
  const Shape grid = grid_of(op, 0);
  const std::string key =
      fmt::format("{} {} {} {} {} {}", op.input(0), to_string(grid), join(window.size, ","),
                  join(window.stride, ","), join(window.padding, ","), join(window.dilation, ","));
  if (context.strided_voxels.contains(key)) return context.strided_voxels.at(key);
  index_of(op, 0, grid);
  const VoxelIndex reached = reached_cells(op.builder, op.input(0), strided_grid(grid, window), window);
  const Expr given = op.shape()[0];
  if (context.max_voxels == 0) context.max_voxels = given->range.high;
  const int64_t bound =
      std::min({max_elements(reached.grid), kMostVoxelGrowth * context.max_voxels,
                given->range.high * max_elements({window.size.begin(), window.size.end()})});
  const Expr count =
      context.counted(reached.count(op.builder), bound, context.example_of(given),
                      op.place() + " makes too many voxels; compile with a larger --max-voxels");
  const ValueId voxels = reached_voxels(op.builder, op.input(0), window, reached, count);
  context.voxel_indices.emplace(fmt::format("{} {}", voxels, to_string(reached.grid)), reached);
  return context.strided_voxels[key] = voxels;
}

ValueId sparse_neighbours(Operator& op) {
  const Window window = window_of(op);
  const bool is_inverse = op.flag("inverse");
  const Shape grid = grid_of(op, 1);
  op.require_equal(op.shape(0)[1], op.shape(1)[1]);
  return neighbour_table(op.builder, index_of(op, 0, is_inverse ? strided_grid(grid, window) : grid),
                         op.input(1), window, is_inverse);
}

void require_features_and_table(const Operator& op) {
  require(op.rank(0) == 2 && op.rank(1) == 2 && op.dtype(1) == DType::kI32,
          "it needs features and a table of int32");
}

}  // namespace

void add_sparse(Lowerings& table) {
  define(table, "fusewright::SparseSites", sparse_sites);
  define(table, "fusewright::SparseNeighbours", sparse_neighbours);
  define(table, "fusewright::SparseConv", [](Operator& op) {
    require_features_and_table(op);
    const Shape filter = {op.shape(2).at(0), op.shape(1)[1], op.shape(0)[1]};
    op.require_equal(op.shape(2).back(), filter[2]);
    op.require_equal(element_count(op.shape(2)), element_count(filter));
    const ValueId weight = reshaped(op.builder, op.input(2), filter);
    return converted(op.builder, sparse_convolution(op.builder, op.input(0), op.input(1), weight),
                     op.dtype());
  });
  define(table, "fusewright::SparseMaxPool", [](Operator& op) {
    require_features_and_table(op);
    return converted(op.builder, sparse_max_pool(op.builder, op.input(0), op.input(1)), op.dtype());
  });
  define(table, "fusewright::SparseToDense", [](Operator& op) {
    const Shape grid = grid_of(op, 1);
    op.require_shape(0, {op.shape(1)[0], op.shape(0).at(1)});
    return densified(op.builder, op.input(0), index_of(op, 1, grid));
  });
}

}  // namespace fusewright::onnx
