#pragma once

#include <vector>

#include "ir/expr.h"

namespace fusewright {

// An expression as select(mask, value, 0), under all the selects of that kind around it.
struct Masked {
  Expr mask;
  Expr value;
};

Masked split_mask(Expr expr);

// Appends the parts of a conjunction that `conditions` lacks.
void add_conjuncts(Expr condition, std::vector<Expr>& conditions);
Expr all_of(const std::vector<Expr>& conditions);

// Drops each select between zero and a read that is already zero there.
Expr without_repeated_masks(Expr expr);

// Whether one index is less than another wherever `condition` holds. It may fail to see that it is.
bool provably_less_where(Expr a, Expr b, Expr condition);

}  // namespace fusewright
