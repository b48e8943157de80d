#pragma once

// Sees a sum of products as a batch of matmuls, whatever its subscripts are:
//
//   result(batch, m, n) = sum over k of left(batch, m, k) * right(batch, k, n)
//
// where n runs along the result's memory. For a convolution, m is the filter, n the pixel and k the tap, and
// a group or an image is a batch. A strided transposed convolution is split by the phase of its pixels.
// Phases that read the same inputs are further rows; otherwise each is a batch, with just its own taps.

#include <optional>

#include "ir/graph.h"
#include "passes/tiled_form.h"

namespace fusewright {

struct MatrixForm {
  Expr batches;
  Expr rows;
  Expr columns;
  Expr depth;
  Expr own_depth;     // Of one batch: past it, the products must be left out.
  Expr left_batches;  // The period with which the left factor repeats from batch to batch.
  Expr position;      // Of the result for (batch, m, n), among the results in row-major order.
  Expr exists;        // Phases may overhang the result, and `position` is then a neighbour's.
  Expr left;          // The reads of these two are unguarded, but for Triton each has a select around it.
  Expr right;
  bool reorders_left = false;  // So that it does not lie in memory as the matmul reads it.

  // How tensor cores take the factors. Without this, they are multiplied as they are.
  std::optional<Arithmetic> arithmetic;
  DType operand_type = DType::kF32;

  Expr batch() const;
  Expr m() const;
  Expr n() const;
  Expr k() const;
  std::string describe() const;
  Expr rounded(Expr factor) const;
};

// Nothing unless both factors are reused often enough to be worth tiling.
std::optional<MatrixForm> find_matrix_form(const Graph& graph, const Node& node, bool is_for_triton,
                                           bool may_split);

}  // namespace fusewright
