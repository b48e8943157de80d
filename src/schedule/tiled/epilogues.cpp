#include "schedule/tiled/epilogues.h"

#include <algorithm>

#include "ir/arithmetic.h"
#include "ir/interval.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "ir/shape.h"

namespace fusewright {
namespace {

constexpr int kFirstCellAxis = 48;
constexpr int64_t kMostOperationsOfHead = 48;  // Its code is repeated for each of a thread's sums.

Expr rows_within(const TiledProblem& problem, const Index& index, const Shape& shape) {
  Expr inside = boolean(true);
  for (const RowGroup& rows : problem.row_groups) {
    for (const size_t member : rows.members) inside = inside & less(index[member], shape[member]);
  }
  return inside;
}

// The phase along each row group, for one of the column tiles.
Index phases_at(const TiledProblem& problem, Expr column_tile) {
  Shape counts;
  for (const RowGroup& rows : problem.row_groups) counts.emplace_back(rows.phases());
  return unflatten(column_tile, counts);
}

// As many neighbours as fill sixteen bytes, if rows of the result allow.
int run_for(const TiledProblem& problem, const TiledSchedule& schedule, const std::vector<Store>& stores) {
  int run = 4;
  for (const Store& store : stores) {
    if (store.slot < std::ssize(problem.group.slots))
      run = std::max(run, 16 / size_of(problem.group.slots[store.slot].dtype));
  }
  run *= static_cast<int>(problem.cell_columns);
  while (run > 2 && (schedule.columns / 4 % run != 0 || !problem.form.columns_are_neighbours ||
                     !divide_exactly(problem.form.count(&TiledDimension::columns), run)))
    run /= 2;
  return run;
}

// `index` is that of any element that the partial result covers, in cells if there are any. Its slot is still
// to be set.
PartialSummary partial_summary(const TiledProblem& problem, const TileCoordinates& tile, const Index& index,
                               Expr share) {
  const TileSummary& summary = *problem.group.summary;
  const Shape& shape = problem.group.epilogue ? problem.group.epilogue->cells : problem.form.shape;
  Index which;
  Shape boxes;
  Index digits;
  Shape counts;
  for (size_t each = 0; each < shape.size(); ++each) {
    boxes.push_back(shape[each] / summary.cell[each]);
    which.push_back(boxes.back() == 1 ? 0 : index[each] / summary.cell[each]);
    if (summary.is_across || problem.form.dimensions[each].is_row()) continue;
    digits.push_back(index[each] % summary.cell[each]);
    counts.emplace_back(summary.cell[each]);
  }
  Index blocks = {summary.is_across ? tile.column_block : tile.variant};
  for (size_t each = 0; each < tile.row_blocks.size() && !summary.is_across; ++each) {
    if (!problem.row_groups[each].is_kept) blocks.push_back(tile.row_blocks[each]);
  }
  blocks.push_back(share);
  counts = concatenated(counts, extents_of_axes(blocks));
  PartialSummary partial{summary.sweeps.reductions[0].monoid, summary.is_across, {}, share};
  partial.parts = element_count(counts);
  partial.result.offset =
      (flatten(which, boxes) * partial.parts + flatten(concatenated(digits, blocks), counts)) *
      std::ssize(partial.monoid.identity);
  return partial;
}

// The summary's operand rides along as the last store, to be rewritten with the others.
std::vector<Store> with_operand_of_summary(const Group& group, std::vector<Store> stores) {
  if (group.summary) stores.push_back({-1, 0, group.summary->operand});
  return stores;
}

Expr taken_operand(std::vector<Store>& stores) {
  const Expr operand = stores.back().value;
  stores.pop_back();
  return operand;
}

// Rewrites a tile's results over a cell's subscripts. Gives the variables for the sums of its columns.
std::vector<Expr> put_at_cell(Sweeps& results, const Group& group, const Index& axes) {
  const Sweeps& product = group.sweeps;
  const Shape& shape = group.tiled->shape;
  std::vector<Expr> sums = product.reductions[0].results;
  results.rewrite(Rewriter().replace(group.last_in_tile().row(),
                                     flatten(axes, group.epilogue ? group.epilogue->cells : shape)));
  if (!group.epilogue) return sums;
  sums.push_back(variable(sums[0]->payload + 1, sums[0]->dtype));
  results.rewrite(Rewriter([&](Expr expr, const std::vector<Expr>&) {
    if (!expr.is(Op::kRead) || expr->payload != group.epilogue->slot) return Expr();
    const int64_t side = *substitute(expr[0], axes, Index(axes.size(), 0)).as_integer();
    return cast(substitute(product.stores[0].value, {product.row(), sums[0]}, {expr[0], sums[side]}),
                expr->stored);
  }));
  return sums;
}

// The largest part of `values` through which they use the sum, and which is the same function in every row.
Expr head_of(const std::vector<Expr>& values, const Group& group) {
  const TiledForm& form = *group.tiled;
  const Expr total = group.sweeps.reductions[0].results[0];
  const Index axes = axes_over(form.shape, kFirstCellAxis);
  uint64_t row_axes = 0;
  for (size_t each = 0; each < axes.size(); ++each)
    row_axes |= form.dimensions[each].is_row() ? axes[each]->axes : 0;
  Rewriter at_axes;
  at_axes.replace(group.sweeps.row(), flatten(axes, form.shape));
  const Expr stand_in = variable(total->payload + 1, total->dtype);
  Expr head = total;
  for (const Expr part : post_order(values)) {
    if (!part->has_variable || part->dtype != total->dtype || (at_axes(part)->axes & row_axes) != 0 ||
        operation_count({&part, 1}) > kMostOperationsOfHead)
      continue;
    const std::vector<Expr> rest = Rewriter().replace(part, stand_in)(values);
    if (std::ranges::count(find_all(Op::kVariable, rest), total) == 0) head = part;
  }
  return head;
}

}  // namespace

RegisterEpilogue epilogue_in_registers(const TiledProblem& problem, const TiledSchedule& schedule,
                                       const TileCoordinates& tile, const std::vector<Store>& stores) {
  const int run = run_for(problem, schedule, stores);
  const int64_t cell = problem.cell_columns;
  const bool is_down = problem.stores_pairs_of_rows();
  const int across = is_down ? 1 : run;
  RegisterEpilogue epilogue{run, axis(kTileRowAxis, schedule.rows() * across / run),
                            axis(kTileColumnAxis, problem.column_tiles * schedule.columns / across),
                            axis(kRunLaneAxis, run / cell)};
  epilogue.is_down = is_down;
  epilogue.any_column = axis(kTileColumnAxis, schedule.columns);
  const Index in_box = tile.in_box(is_down ? epilogue.row * run + epilogue.lane : epilogue.row);
  const Index phases = phases_at(problem, epilogue.column / (schedule.columns / across));
  Index places;
  for (size_t each = 0; each < in_box.size(); ++each) {
    places.push_back((tile.row_blocks[each] * schedule.box[each] + in_box[each]) *
                         problem.row_groups[each].phases() +
                     phases[each]);
  }
  const Expr column =
      (tile.column_block * schedule.columns + epilogue.column % (schedule.columns / across) * across) / cell +
      (is_down ? 0 : epilogue.lane);
  // Subscripts are simplified while their ranges are still those of the result.
  const Expr columns = problem.form.count(&TiledDimension::columns) / cell;
  const Expr any_column = axis(kFirstCellAxis - 1, columns);
  Index index = tile.subscripts(places, any_column * cell);
  index.back() = index.back() / cell;
  const Expr has_row = all_within(in_box, {schedule.box.begin(), schedule.box.end()}) &
                       rows_within(problem, index, problem.form.shape);
  epilogue.inside = has_row & less(column, columns);

  Sweeps results{.stores = with_operand_of_summary(problem.group, stores)};
  const Index axes =
      axes_over(problem.group.epilogue ? problem.group.epilogue->cells : problem.form.shape, kFirstCellAxis);
  const std::vector<Expr> sums = put_at_cell(results, problem.group, axes);
  for (const Expr sum : sums)
    epilogue.totals.push_back(Expr::intern({Op::kVariable, sum->dtype, {epilogue.lane}, sum->payload}));
  results.rewrite(Rewriter().replace(axes, index));
  results.rewrite(Rewriter().replace(any_column, column).replace(sums, epilogue.totals));
  epilogue.stores = results.stores;
  if (!problem.group.summary) return epilogue;

  const bool is_across = problem.group.summary->is_across;
  Index corner;
  for (size_t each = 0; each < in_box.size(); ++each)
    corner.push_back(tile.row_blocks[each] * schedule.box[each]);
  PartialSummary& summary =
      epilogue.summary.emplace(is_across ? partial_summary(problem, tile, tile.subscripts(places, 0), 0)
                                         : partial_summary(problem, tile, tile.subscripts(corner, any_column),
                                                           axis(kShareAxis, 4 * schedule.warpgroups)));
  summary.operand = taken_operand(epilogue.stores);
  summary.result.offset = substitute(summary.result.offset, any_column, column);
  summary.has_result = is_across ? has_row : less(column, columns);
  return epilogue;
}

SharedEpilogue epilogue_in_shared(const TiledProblem& problem, const TiledSchedule& schedule,
                                  const TiledLayout& layout, const TileCoordinates& tile,
                                  const std::vector<Store>& stores) {
  const TiledForm& form = problem.form;
  const Sweeps& product = problem.group.sweeps;
  const std::optional<TileEpilogue>& further = problem.group.epilogue;
  const std::vector<int64_t> cell = further ? further->cell : std::vector<int64_t>(form.shape.size(), 1);
  const Shape cells = further ? further->cells : form.shape;

  Shape pixels;
  Shape cells_in_box;
  for (size_t each = 0; each < schedule.box.size(); ++each) {
    pixels.emplace_back(schedule.box[each] * problem.row_groups[each].phases());
    cells_in_box.push_back(pixels.back() / cell[problem.row_groups[each].members[0]]);
  }
  SharedEpilogue epilogue{.row = axis(kTileRowAxis, schedule.rows()),
                          .column_tile = axis(kRunLaneAxis, problem.column_tiles),
                          .piece = axis(kPieceAxis, schedule.columns / schedule.piece_columns),
                          .pixel = axis(kPositionAxis, element_count(cells_in_box)),
                          .column = axis(kTileColumnAxis, schedule.piece_columns / problem.cell_columns)};
  const Index in_box = tile.in_box(epilogue.row);
  Index pixel = phases_at(problem, epilogue.column_tile);
  for (size_t each = 0; each < pixel.size(); ++each)
    pixel[each] = pixel[each] + in_box[each] * problem.row_groups[each].phases();
  epilogue.place =
      select(all_within(in_box, {schedule.box.begin(), schedule.box.end()}), flatten(pixel, pixels), -1);

  // The first element of this cell, in the tile and in the result.
  Index corner = unflatten(epilogue.pixel, cells_in_box);
  Index places;
  for (size_t each = 0; each < corner.size(); ++each) {
    corner[each] = corner[each] * cell[problem.row_groups[each].members[0]];
    places.push_back(tile.row_blocks[each] * pixels[each] + corner[each]);
  }
  const Expr first_column = epilogue.column * problem.cell_columns;
  const Expr column =
      tile.column_block * schedule.columns + epilogue.piece * schedule.piece_columns + first_column;
  const Expr columns = form.count(&TiledDimension::columns);
  const Expr any_cell_column = axis(kFirstCellAxis - 1, columns / problem.cell_columns);
  Index which = tile.subscripts(places, any_cell_column * problem.cell_columns);
  for (size_t each = 0; each < which.size(); ++each) which[each] = which[each] / cell[each];
  epilogue.pixel_is_inside = rows_within(problem, which, cells);
  epilogue.column_is_inside = less(column / problem.cell_columns, columns / problem.cell_columns);

  const Index axes = axes_over(cells, kFirstCellAxis);
  Sweeps& sweeps = epilogue.sweeps = further ? further->sweeps : Sweeps{};
  sweeps.stores = with_operand_of_summary(problem.group, stores);
  const Expr head =
      head_of((further ? Sweeps{.stores = product.stores} : sweeps).expressions(), problem.group);
  epilogue.total = product.reductions[0].results[0];
  epilogue.any_column = axis(kTileColumnAxis, schedule.columns);
  const Index any_row = axes_over(form.shape, kFirstCellAxis);
  epilogue.head = substitute(substitute(head, product.row(), flatten(any_row, form.shape)), any_row,
                             tile.subscripts({}, tile.column_at(epilogue.any_column)));
  // Gives the group's row and head at an element of the cell.
  const auto at_element = [&](const Index& within) {
    Index index = within;
    Index in_tile = corner;
    Expr own_column = first_column;
    for (size_t each = 0; each < index.size(); ++each) {
      index[each] = index[each] + axes[each] * cell[each];
      if (form.dimensions[each].columns != 1) own_column = own_column + within[each];
    }
    for (size_t each = 0; each < in_tile.size(); ++each)
      in_tile[each] = in_tile[each] + within[problem.row_groups[each].members[0]];
    const Expr sum = read(kTotalsSlot, head->dtype,
                          own_column * layout.totals_pitch + flatten(in_tile, pixels), boolean(true));
    Rewriter rewriter;
    rewriter.replace(product.row(), flatten(index, form.shape)).replace(head, sum);
    return rewriter;
  };
  if (further) {
    sweeps.rewrite(Rewriter().replace(sweeps.row(), flatten(axes, cells)));
    sweeps.rewrite(Rewriter([&](Expr expr, const std::vector<Expr>&) {
      if (!expr.is(Op::kRead) || expr->payload != further->slot) return Expr();
      const Expr first = substitute(expr[0], axes, Index(axes.size(), 0));
      return at_element(unflatten(first, form.shape))(product.stores[0].value);
    }));
  } else {
    sweeps.rewrite(at_element(Index(axes.size(), 0)));
  }
  sweeps.rewrite(Rewriter().replace(axes, which));
  sweeps.rewrite(Rewriter().replace(any_cell_column, column / problem.cell_columns));
  const int64_t work = operation_count(sweeps.expressions()) * sweeps.columns->range.high;
  // A summary costs as much for a few pixels as for many.
  epilogue.pixels_at_once = work < 20 && problem.group.summary ? 16 : work < 40 ? 8 : work < 200 ? 4 : 1;
  epilogue.cells_at_once = work < 20 ? 32 : epilogue.pixels_at_once;
  if (!problem.group.summary) return epilogue;

  const Expr share = axis(kShareAxis, ceil_div(element_count(cells_in_box), 32 * epilogue.pixels_at_once));
  PartialSummary& summary = epilogue.summary.emplace(partial_summary(problem, tile, which, share));
  summary.operand = taken_operand(sweeps.stores);
  summary.result.offset = substitute(summary.result.offset, any_cell_column, column);
  summary.has_result = boolean(true);
  return epilogue;
}

}  // namespace fusewright
