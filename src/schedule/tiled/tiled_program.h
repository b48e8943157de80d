#pragma once

// What the skeleton of cuda/device/tiled.cuh needs to be told.

#include <optional>
#include <vector>

#include "schedule/tiled/layout.h"

namespace fusewright {

// Axes of a tiled program. Those of its tile's coordinates follow the last.
enum TiledAxis {
  kTileAxis = 16,
  kStageAxis,
  kChunkAxis,
  kPositionAxis,
  kDepthLaneAxis,
  kTileRowAxis,
  kTileColumnAxis,
  kRunLaneAxis,
  kPieceAxis,
  kTermAxis,
  kShareAxis,
  kFirstCoordinateAxis,
};

// A read of this slot is one of a sum that the block has laid out in shared memory.
inline constexpr int kTotalsSlot = -1;

struct TileOperand {
  Loading loading;
  bool along_depth;
  OperandLayout layout;
  Expr chunk;
  Expr position;
  // Over the tile's coordinates and the stage. A staged operand's is a read of the stage's first element, and
  // a copied one's a read of the first element at a chunk and position. A computed one's varies with the
  // lane. A mapped one's is a read of the matrix's first element.
  Expr element;
};

// What the copy engine is told of the mapped operand, whose rows may be the product's columns.
struct MappedMatrix {
  int maps_slot;
  Expr rows;
  Expr depth;
  int64_t pitch;
  Expr first_row;  // Of the tile.
  Expr first_k;    // Of the stage.
};

// See cuda/device/tiled_coded.cuh.
struct CodeTable {
  int bits;
  Expr code;
  Expr value;  // Nothing if the codes are linear.
  bool in_pairs = false;
};

// Over the tile's coordinates, and a row and a column of the tile.
struct SplitGuard {
  Expr row_scale;
  Expr column_scale;
  Expr term;  // Of the sum, exactly, over `k` too.
  Expr k;
  bool has_exact_zeros;
};

// See has_doubts() in cuda/device/tiled_epilogues.cuh.
struct ScaledGuard {
  Expr row;
  Expr is_used;
  Expr column;
  Expr scale;
  double smallest_sure;
  Store doubt;
};

// What a block adds to a TileSummary. Each of its shares, which is a warp's rows or a batch of pixels, has a
// partial result for each column. Across the columns, each row has one.
struct PartialSummary {
  Monoid monoid;
  bool is_across;
  Expr operand;  // Like the epilogue's stores.
  Expr share;
  Expr has_result;  // These two are over the share, and over the row or the column that is summarised.
  Store result;     // Only its place: that of the first of the monoid's values.
  Expr parts;       // For each row of the summary.
};

// Stores for each run of neighbouring columns, or for each pair of rows.
struct RegisterEpilogue {
  int run;
  Expr row;
  Expr column;  // Counts runs.
  Expr lane;
  Expr inside;
  std::vector<Expr> totals;  // Of a lane: two, if it takes a pair of columns.
  std::vector<Store> stores;
  bool is_down = false;  // The lanes are rows. Then `row` counts the runs, and `column` single columns.
  Expr any_column;       // Counts single columns, for the guard.
  std::optional<SplitGuard> guard;
  std::optional<PartialSummary> summary;
};

// A row of `sweeps` for each cell: `pixel` and `column` count them within a piece of the tile.
struct SharedEpilogue {
  Expr row;
  Expr column_tile;
  Expr place;  // Of a row's sums in shared memory, or -1.
  // What is laid out in place of a sum: as much of the work as needs only `total` and `any_column`.
  Expr head;
  Expr total;
  Expr any_column;
  Expr piece;
  Expr pixel;
  Expr column;
  Expr pixel_is_inside;
  Expr column_is_inside;
  Sweeps sweeps;
  int pixels_at_once;  // For a thread, which fetches what belongs to a column once for them all.
  int cells_at_once;   // In all the columns whose work it interleaves.
  std::optional<PartialSummary> summary;
};

struct TiledProgram {
  TiledSchedule schedule;
  TiledLayout layout;
  Arithmetic arithmetic;
  DType operand_type;
  int column_tiles;
  Expr tile;
  Expr tiles;
  Expr blocks;
  std::vector<std::pair<Expr, Expr>> coordinates;  // Each axis, and its value at `tile`.
  Expr stage;
  Expr stages;  // Of a tile.
  Expr lane;
  Expr row_tile;
  Expr first_row;  // The position at which `row_tile` starts.
  int between_eights;
  TileOperand left;
  TileOperand right;
  std::optional<RegisterEpilogue> in_registers;
  std::optional<SharedEpilogue> in_shared;
  std::optional<ScaledGuard> scaled;
  std::optional<MappedMatrix> mapped;
  std::optional<CodeTable> coded;
  bool adds_apart = false;
  int values_in_flight = 0;      // That a thread which computes an operand has registers for.
  Expr condition;                // If there is one, the kernel does nothing unless it holds.
  int64_t prefetched_bytes = 0;  // Of staged weights, where too few tiles would wait for them in turn.

  std::string_view sum_type() const { return is_float(operand_type) ? "float" : "int"; }
  std::optional<PartialSummary>& summary() { return in_shared ? in_shared->summary : in_registers->summary; }
  const std::optional<PartialSummary>& summary() const {
    return in_shared ? in_shared->summary : in_registers->summary;
  }

  std::vector<Store> stores() const {
    std::vector<Store> all = in_shared ? in_shared->sweeps.stores : in_registers->stores;
    if (summary()) all.push_back(summary()->result);
    return all;
  }
};

}  // namespace fusewright
