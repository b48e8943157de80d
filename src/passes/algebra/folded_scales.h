#pragma once

// Moves steps that use weights alone from each call into the preparation of the weights. Each function
// changes the node that it is given, and adds the prepared values to the workbench.

#include "passes/algebra/algebra.h"
#include "passes/algebra/workbench.h"

namespace fusewright {

// Makes one scale and one shift of the steps from a product up to `map`, such as a bias and a batch norm. The
// weights stay as they are: the scale is free beside the shift, and rounding them again would cost accuracy.
std::optional<AlgebraicRewrite> fold_steps_after(AlgebraWorkbench& bench, Node& map);

// Scales float32 weights in place of the product's input, which can then be read as it lies.
std::optional<AlgebraicRewrite> fold_scale_before(AlgebraWorkbench& bench, Node& product);

}  // namespace fusewright
