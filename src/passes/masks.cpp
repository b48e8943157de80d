#include "passes/masks.h"

#include <algorithm>
#include <numeric>

#include "ir/arithmetic.h"

namespace fusewright {

Masked split_mask(Expr expr) {
  Expr mask = boolean(true);
  while (expr.is(Op::kSelect) && (expr[1].is_constant(0) || expr[2].is_constant(0))) {
    const bool is_swapped = expr[1].is_constant(0);
    mask = mask & (is_swapped ? logical_not(expr[0]) : expr[0]);
    expr = expr[is_swapped ? 2 : 1];
  }
  return {mask, expr};
}

void add_conjuncts(Expr condition, std::vector<Expr>& conditions) {
  if (condition.is(Op::kAnd)) {
    for (const Expr part : condition->operands) add_conjuncts(part, conditions);
  } else if (!condition.is_constant(1) && std::ranges::count(conditions, condition) == 0) {
    conditions.push_back(condition);
  }
}

Expr all_of(const std::vector<Expr>& conditions) {
  return std::accumulate(conditions.begin(), conditions.end(), boolean(true), std::bit_and());
}

}  // namespace fusewright
