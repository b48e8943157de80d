#pragma once

// Sees a sum of products as a batch of matmuls, whatever its subscripts are:
//
//   result(batch, m, n) = sum over k of left(batch, m, k) * right(batch, k, n)
//
// where n runs along the result's memory. For a convolution, m is the filter, n the pixel and k the tap, and
// a group or an image is a batch.

#include <optional>

#include "ir/graph.h"

namespace fusewright {

struct MatrixForm {
  Expr batches;
  Expr rows;
  Expr columns;
  Expr position;  // Of the result for (batch, m, n), among the results in row-major order.

  Expr batch() const;
  Expr m() const;
  Expr n() const;
};

// Nothing unless both factors are reused often enough to be worth tiling.
std::optional<MatrixForm> find_matrix_form(const Graph& graph, const Node& node);

}  // namespace fusewright
