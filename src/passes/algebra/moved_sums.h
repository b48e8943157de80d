#pragma once

// Sums an operand before a matmul or convolution, in place of the result after it:
//
//   sum over j of (sum over k of x[i, k] * w[j, k]) + b[j]
//     is  (sum over k of x[i, k] * (sum over j of w[j, k])) + (sum over j of b[j])
//
// Eager's many results each have a rounding error of their own, and those average out where this one's would
// not. So all of it is done one type wider than the product was.

#include "passes/algebra/algebra.h"
#include "passes/algebra/workbench.h"

namespace fusewright {

// If it is estimated to be much faster, turns `sum` into a Map of nodes that it adds to the workbench.
std::optional<AlgebraicRewrite> move_sum(AlgebraWorkbench& bench, Node& sum, const Target& target,
                                         int64_t most_bytes);

}  // namespace fusewright
