#include "import/ops/voxels.h"

#include "ir/interval.h"

namespace fusewright {
namespace {

constexpr int64_t kCellsPerWord = 32;
constexpr int64_t kWordsPerScan = 1024;

Expr as_int32(Expr value) { return cast(value, DType::kI32); }

Expr within(Expr value, Expr count) {
  return cast(clamp(value, 0, cast(maximum(count - 1, 0), value->dtype)), DType::kIndex);
}

Expr bits_set(Expr word) {
  const auto down = [](Expr value, int places) { return binary(Op::kShiftRight, value, places); };
  Expr sums = cast(word, DType::kU32);
  sums = sums - (down(sums, 1) & 0x55555555);
  sums = (sums & 0x33333333) + (down(sums, 2) & 0x33333333);
  return as_int32(down(((sums + down(sums, 4)) & 0x0f0f0f0f) * 0x01010101, 24));
}

// The nearest cell, if the coordinates lie outside.
Expr cell_of(const std::vector<Expr>& coordinates, const Shape& grid) {
  Index index;
  for (size_t each = 0; each < grid.size(); ++each) index.push_back(within(coordinates[each], grid[each]));
  return flatten(index, grid);
}

Expr bit_of(Expr cell) {
  return binary(Op::kShiftLeft, integer(1, DType::kU32), cast(cell % kCellsPerWord, DType::kU32));
}

// How many voxels come before a cell.
Expr rank_of(const Builder& builder, const VoxelIndex& index, Expr cell) {
  const Expr word = cast(builder.at(index.bits, {cell / kCellsPerWord}), DType::kU32);
  return builder.at(index.totals, {cell / kCellsPerWord}) - bits_set(word & -bit_of(cell));
}

Shape words_for(const Shape& grid) {
  double cells = 1;
  for (const Expr extent : grid) cells *= static_cast<double>(known_size(extent));
  if (cells < 1 || cells > kMostGridCells) throw Unsupported("its grid is empty, or has over 2^33 cells");
  return {ceil_div(element_count(grid), kCellsPerWord)};
}

// A scan runs along one row in order, so the words are cut into rows that can be scanned side by side.
VoxelIndex with_totals(Builder& builder, const Shape& grid, ValueId bits) {
  const Expr words = builder.shape(bits)[0];
  const Expr rows = ceil_div(words, kWordsPerScan);
  const Monoid sum = simple_monoid(Op::kAdd, DType::kI32);
  const ValueId in_rows = builder.scan({rows, kWordsPerScan}, 1, sum, [&](const Index& index) {
    const Expr word = index[0] * kWordsPerScan + index[1];
    return std::vector{select(less(word, words), bits_set(builder.at(bits, {word})), 0)};
  })[0];
  const ValueId before_rows = builder.scan({rows}, 0, sum, [&](const Index& row) {
    return std::vector{select(less(0, row[0]), builder.at(in_rows, {row[0] - 1, kWordsPerScan - 1}), 0)};
  })[0];
  return {grid, bits, builder.map({words}, DType::kI32, [&](const Index& word) {
            const Expr row = word[0] / kWordsPerScan;
            return builder.at(before_rows, {row}) + builder.at(in_rows, {row, word[0] % kWordsPerScan});
          })};
}

// Each voxel, and each window that may hold it. Without dilation few of a window's taps can lie on it.
class Reaches {
 public:
  Reaches(const Builder& builder, ValueId voxels, const Window& window, Shape grid)
      : builder_(builder),
        voxels_(voxels),
        window_(window),
        grid_(std::move(grid)),
        steps_{builder.shape(voxels)[0]} {
    for (size_t each = 0; each < window.size.size(); ++each)
      steps_.emplace_back(ceil_divide(window.size[each], skip(each)));
  }

  const Shape& steps() const { return steps_; }

  // The window's cell, and whether it really holds the voxel.
  std::pair<Expr, Expr> at(const Index& step) const {
    std::vector<Expr> place = voxel_coordinates(builder_, voxels_, step[0]);
    Expr holds = boolean(true);
    for (size_t each = 0; each < window_.size.size(); ++each) {
      const Expr shifted = place[1 + each] + window_.padding[each];
      const Expr tap = shifted % skip(each) + as_int32(step[1 + each] * skip(each));
      const Expr start = shifted - tap * window_.dilation[each];
      holds = holds & less(tap, window_.size[each]) & equal(start % window_.stride[each], 0);
      place[1 + each] = start / window_.stride[each];
    }
    return {cell_of(place, grid_), holds & is_within_grid(place, grid_)};
  }

 private:
  int64_t skip(size_t each) const { return window_.dilation[each] == 1 ? window_.stride[each] : 1; }

  const Builder& builder_;
  ValueId voxels_;
  const Window& window_;
  Shape grid_;
  Shape steps_;
};

Expr gathered(const Builder& builder, ValueId features, Expr row, Expr channel, Expr otherwise) {
  return select(less(row, 0), otherwise,
                builder.at(features, {within(row, builder.shape(features)[0]), channel}));
}

}  // namespace

std::vector<Expr> voxel_coordinates(const Builder& builder, ValueId voxels, Expr row) {
  std::vector<Expr> coordinates;
  for (int64_t each = 0; each < known_size(builder.shape(voxels)[1]); ++each)
    coordinates.push_back(builder.at(voxels, {row, each}));
  return coordinates;
}

Expr is_within_grid(const std::vector<Expr>& coordinates, const Shape& grid) {
  Expr inside = boolean(true);
  for (size_t each = 0; each < grid.size(); ++each)
    inside = inside & in_range(coordinates[each], as_int32(grid[each]));
  return inside;
}

Expr VoxelIndex::count(const Builder& builder) const {
  return builder.at(totals, {builder.shape(totals)[0] - 1});
}

Expr VoxelIndex::row_at(const Builder& builder, const std::vector<Expr>& coordinates) const {
  const Expr cell = cell_of(coordinates, grid);
  const Expr is_set =
      logical_not(equal(cast(builder.at(bits, {cell / kCellsPerWord}), DType::kU32) & bit_of(cell), 0));
  const Expr rank = rank_of(builder, *this, cell);
  return select(is_within_grid(coordinates, grid) & is_set,
                rows ? builder.at(*rows, {within(rank, builder.shape(*rows)[0])}) : rank, -1);
}

VoxelIndex indexed_voxels(Builder& builder, ValueId voxels, const Shape& grid) {
  const Expr count = builder.shape(voxels)[0];
  const auto cell = [&](const Index& step) {
    return cell_of(voxel_coordinates(builder, voxels, step[0]), grid);
  };
  // Adding a bit twice carries, which leaves fewer bits than voxels.
  VoxelIndex index = with_totals(builder, grid,
                                 builder.scatter(
                                     words_for(grid), {count}, Op::kAdd, DType::kI32,
                                     [&](const Index& step) { return Index{cell(step) / kCellsPerWord}; },
                                     [&](const Index& step) { return bit_of(cell(step)); }));
  index.rows = builder.scatter(
      {count + 1}, {count}, Op::kMax, DType::kI32,
      [&](const Index& step) { return Index{within(rank_of(builder, index, cell(step)), count + 1)}; },
      [](const Index& step) { return step[0]; });
  return index;
}

Shape strided_grid(const Shape& grid, const Window& window) {
  Shape result = grid;
  for (size_t each = 0; each < window.size.size(); ++each) {
    const int64_t reach = (window.size[each] - 1) * window.dilation[each] + 1;
    result[1 + each] =
        maximum((grid[1 + each] + 2 * window.padding[each] - reach) / window.stride[each] + 1, 0);
  }
  return result;
}

VoxelIndex reached_cells(Builder& builder, ValueId voxels, const Shape& grid, const Window& window) {
  const Shape words = words_for(grid);
  const Reaches reaches(builder, voxels, window, grid);
  // Several voxels reach one cell, so each cell first gets a counter that a full window cannot overflow.
  const int64_t width = max_elements({window.size.begin(), window.size.end()}) < 256 ? 8 : 16;
  const int64_t per_counter = 32 / width;
  const ValueId counters = builder.scatter(
      {words[0] * (kCellsPerWord / per_counter)}, reaches.steps(), Op::kAdd, DType::kI32,
      [&](const Index& step) { return Index{reaches.at(step).first / per_counter}; },
      [&](const Index& step) {
        const auto [cell, holds] = reaches.at(step);
        return binary(Op::kShiftLeft, as_int32(holds), as_int32(cell % per_counter * width));
      });
  const ValueId bits = builder.reduce(
      words, {kCellsPerWord}, simple_monoid(Op::kAdd, DType::kI32),
      [&](const Index& word, const Index& step) {
        const Expr cell = word[0] * kCellsPerWord + step[0];
        const Expr counter = binary(Op::kShiftRight, builder.at(counters, {cell / per_counter}),
                                    as_int32(cell % per_counter * width));
        return std::vector{select(equal(counter & ((1 << width) - 1), 0), 0, as_int32(bit_of(cell)))};
      })[0];
  return with_totals(builder, grid, bits);
}

ValueId reached_voxels(Builder& builder, ValueId voxels, const Window& window, const VoxelIndex& reached,
                       Expr count) {
  const Reaches reaches(builder, voxels, window, reached.grid);
  const ValueId cells = builder.scatter(
      {count + 1}, reaches.steps(), Op::kMax, DType::kI64,
      [&](const Index& step) {
        return Index{within(rank_of(builder, reached, reaches.at(step).first), count + 1)};
      },
      [&](const Index& step) {
        const auto [cell, holds] = reaches.at(step);
        return select(holds, cell, -1);
      });
  return builder.map({count, std::ssize(reached.grid)}, DType::kI32, [&](const Index& index) {
    const Index place =
        unflatten(within(builder.at(cells, {index[0]}), element_count(reached.grid)), reached.grid);
    Expr coordinate = place[0];
    for (int each = 1; each < std::ssize(place); ++each)
      coordinate = select(equal(index[1], each), place[each], coordinate);
    return coordinate;
  });
}

ValueId neighbour_table(Builder& builder, const VoxelIndex& source, ValueId targets, const Window& window,
                        bool is_inverse) {
  const Shape taps(window.size.begin(), window.size.end());
  return builder.map({builder.shape(targets)[0], element_count(taps)}, DType::kI32, [&](const Index& index) {
    std::vector<Expr> place = voxel_coordinates(builder, targets, index[0]);
    const Index tap = unflatten(index[1], taps);
    Expr is_whole = boolean(true);
    for (size_t each = 0; each < taps.size(); ++each) {
      const Expr offset = as_int32(tap[each] * window.dilation[each] - window.padding[each]);
      Expr& own = place[1 + each];
      if (is_inverse) is_whole = is_whole & equal((own - offset) % window.stride[each], 0);
      own = is_inverse ? (own - offset) / window.stride[each] : own * window.stride[each] + offset;
    }
    return select(is_whole, source.row_at(builder, place), -1);
  });
}

ValueId sparse_convolution(Builder& builder, ValueId features, ValueId table, ValueId weight) {
  const Shape filter = builder.shape(weight);
  // One axis, along which channels are neighbours, makes this a matmul whose left factor is gathered in runs.
  return builder.reduce(
      {builder.shape(table)[0], filter[0]}, {filter[1] * filter[2]},
      simple_monoid(Op::kAdd, builder.dtype(features)), [&](const Index& index, const Index& step) {
        const Expr tap = step[0] / filter[2];
        const Expr channel = step[0] % filter[2];
        return std::vector{gathered(builder, features, builder.at(table, {index[0], tap}), channel, 0) *
                           builder.at(weight, {index[1], tap, channel})};
      })[0];
}

ValueId sparse_max_pool(Builder& builder, ValueId features, ValueId table) {
  const Monoid max = simple_monoid(Op::kMax, builder.dtype(features));
  return builder.reduce(
      {builder.shape(table)[0], builder.shape(features)[1]}, {builder.shape(table)[1]}, max,
      [&](const Index& index, const Index& step) {
        return std::vector{
            gathered(builder, features, builder.at(table, {index[0], step[0]}), index[1], max.identity[0])};
      })[0];
}

ValueId densified(Builder& builder, ValueId features, const VoxelIndex& index) {
  const ValueId rows = builder.map(index.grid, DType::kI32, [&](Index place) {
    for (Expr& coordinate : place) coordinate = as_int32(coordinate);
    return index.row_at(builder, place);
  });
  Shape shape = index.grid;
  shape.insert(shape.begin() + 1, builder.shape(features)[1]);
  return builder.map(shape, builder.dtype(features), [&](Index place) {
    const Expr channel = place[1];
    place.erase(place.begin() + 1);
    return gathered(builder, features, builder.at(rows, place), channel, 0);
  });
}

}  // namespace fusewright
