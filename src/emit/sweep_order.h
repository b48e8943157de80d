#pragma once

#include <vector>

#include "passes/group.h"

namespace fusewright {

// One pass over the columns.
struct Sweep {
  std::vector<Reduction> reductions;
  std::vector<Store> stores;
  std::vector<Store> stores_after;  // Made once per row.

  std::vector<Expr> operands() const;
  std::vector<Expr> expressions() const { return Sweeps{1, 1, reductions, stores}.expressions(); }
};

// Each piece of work goes in the first sweep that has what it needs.
std::vector<Sweep> in_order_of_need(const Sweeps& sweeps);

}  // namespace fusewright
