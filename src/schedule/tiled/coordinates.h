#pragma once

#include <vector>

#include "schedule/tiled/tiled_program.h"

namespace fusewright {

Shape extents_of_axes(const Index& axes);
Expr all_within(const Index& index, const Shape& shape);

// The entry of a table at an index.
Expr looked_up(const std::vector<int>& table, Expr index);

// Which elements of the factors and of the result a block's tile covers.
class TileCoordinates {
 public:
  TileCoordinates(const TiledProblem& problem, const TiledSchedule& schedule, const TiledLayout& layout);

  Expr batch;
  Expr part;
  Expr variant;
  Expr column_block;
  Index row_blocks;
  Expr stage;

  Index all() const;
  // Each of all(), for tiles in an order that lets those which run together share their operands.
  Index at_tile(Expr tile) const;
  Expr stages() const;
  Expr first_depth() const;  // Of the part.
  Expr depth() const;        // Of the variant.

  // Where a row of the tile reads its first tap, in the halo.
  Expr first_row(Expr row_tile) const;
  int between_eights() const;
  Index in_box(Expr row) const;

  // The factors at a row of each row group or at a column, and at a depth, past the end of which they are
  // zero. Each of `taps` is the phase and the step along one halo.
  using Taps = std::vector<std::pair<Expr, Expr>>;
  Expr left_at(const Index& rows, const Taps& taps, Expr k) const;
  Expr right_at(Expr column, const Taps& taps, Expr k) const;

  // Each element of the right factor that a column meets, whatever the phase, and how many there are.
  Expr any_right(Expr column, Expr which) const;
  Expr rights_in_column() const;

  // The rows and the column at places in the tile. Those past the end repeat the last.
  Index rows_at(const Index& in_halo) const;
  Expr column_at(Expr in_tile) const;
  // Whether those two had no need to clamp.
  Expr has_rows(const Index& in_halo) const;
  Expr has_column(Expr in_tile) const;

  // The result's subscripts, given a place along each row group that counts phases if the group has a halo.
  Index subscripts(const Index& places, Expr column) const;

 private:
  Expr factor_at(Expr factor, const Index& rows, Expr column, const Taps& taps, Expr k) const;
  Index outer_phases() const;
  Shape extents_of(Expr TiledDimension::* role) const;

  const TiledProblem& problem_;
  const TiledSchedule& schedule_;
  const TiledLayout& layout_;
  Shape depth_extents_;  // Of each reduced dimension, at this variant, without the halos' taps.
  Expr stages_in_part_;
};

}  // namespace fusewright
