#pragma once

// What one kernel computes, with no word yet on how. Every group has two axes: it visits each row, and within
// a row sweeps over the columns once for each reduction that needs the one before it. A softmax is
//
//   v0 = max over c of x[r * 8 + c]
//   v1 = sum over c of exp(x[r * 8 + c] - v0)
//   y[r * 8 + c] = exp(x[r * 8 + c] - v0) / v1
//
// and an elementwise group has a single column. Buffers are flat, and numbered within the group.

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "ir/attention.h"
#include "ir/graph.h"
#include "passes/contraction.h"
#include "passes/matrix_form.h"
#include "passes/tiled_form.h"

namespace fusewright {

struct Slot {
  std::string name;
  DType dtype;
  Expr count;
  Interval range;
  ValueId value = -1;  // In the graph, unless a schedule added the slot.
  bool is_written = false;
  bool is_fixed = false;             // It changes only when the weights do.
  int64_t own_elements = INT64_MAX;  // Of a value that is only a box within the buffer.

  int64_t max_bytes() const { return std::min(count->range.high, own_elements) * size_of(dtype); }
};

struct Reduction {
  Monoid monoid;
  std::vector<Expr> operands;
  std::vector<Expr> results;  // Variables, which later reductions and the stores use.
};

struct Store {
  int slot;
  Expr offset;  // It depends on the column, or else the store is made once per row.
  Expr value;
};

struct Sweeps {
  Expr rows = 1;
  Expr columns = 1;
  std::vector<Reduction> reductions;
  std::vector<Store> stores;
  bool scans = false;              // The only reduction's results are those so far, at each column.
  std::optional<Monoid> scatters;  // How the only store is combined with what its element holds.

  Expr row() const;
  Expr column() const;

  std::vector<Expr> expressions() const;
  void rewrite(const std::function<Expr(Expr)>& change);

  // Masks each read that is not provably within its buffer, by its bounds and by the selects around it.
  void guard_reads(const std::vector<Slot>& slots);
  // The same elementwise work with `columns` columns, which must divide the rows.
  Sweeps folded_into_columns(Expr columns) const;
};

std::vector<Expr> with_guarded_reads(const std::vector<Expr>& roots, const std::vector<Slot>& slots);

// Each row of `sweeps` reads one cell of a tiled product's result, which is a box `cell` large.
struct TileEpilogue {
  Sweeps sweeps;
  int slot;  // Of that result, which is no buffer of the graph.
  std::vector<int64_t> cell;
  Shape cells;  // How many there are along each dimension. The rows run over them.
};

// The only reduction of `sweeps` runs over boxes `cell` large, which span many tiles. Its rows run over the
// boxes.
struct TileSummary {
  Sweeps sweeps;
  Expr operand;  // What it reduces, over the row and the variables of the sweeps that come before it.
  std::vector<int64_t> cell;
  bool is_across = false;  // It runs over the product's columns, rather than its rows.
};

struct Group {
  std::vector<Slot> slots;  // Those that are no values of the graph come last.
  Sweeps sweeps;
  std::optional<Contraction> contraction;  // Another reading of the only reduction. Its reads are unguarded.
  std::vector<Origin> origins;
  std::optional<MatrixForm> matrix;  // Likewise, where it is not skinny.
  std::optional<TiledForm> tiled;    // Likewise, for CUDA.
  // Further work on the only value that `sweeps` stores, which nothing else reads. See
  // passes/tile_epilogues.h.
  std::optional<TileEpilogue> epilogue;
  std::optional<AttentionForm> attention;  // `sweeps` then only holds its expressions. See attention_of().
  std::optional<TileSummary> summary;      // Of what the epilogue stores, or else of what `sweeps` do.
  std::optional<int64_t> spare_bytes;      // Of a tiled product. See passes/spare_memory.h.

  const Sweeps& last_in_tile() const { return epilogue ? epilogue->sweeps : sweeps; }
  // The stores of those which are needed if they are done in the product's kernel, with the summary.
  std::vector<Store> stores_from_tile() const;

  // The least that the group must move and do, at the largest sizes.
  int64_t bytes() const;
  int64_t operations() const;
};

// Without names, the text is the same for two groups exactly when one kernel serves both.
std::string to_string(const Group& group, bool with_names = true);

}  // namespace fusewright
