#include "passes/masks.h"

#include <algorithm>
#include <numeric>

#include "ir/arithmetic.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"

namespace fusewright {
namespace {

// For a comparison of indices, an index that is not negative where it holds.
std::optional<Expr> slack_of(Expr condition) {
  const Expr comparison = condition.is(Op::kNot) ? condition[0] : condition;
  // Arithmetic on data may wrap round.
  const bool is_data = comparison->reads_memory || comparison->has_variable;
  if (!comparison.is(Op::kLess) || comparison[0]->dtype != DType::kIndex || is_data) return std::nullopt;
  return condition.is(Op::kNot) ? comparison[0] - comparison[1] : comparison[1] - comparison[0] - 1;
}

// Adding slack gives an upper bound, whose range is tighter if a term cancels.
Expr tightened(Expr bound, Expr slack) {
  Expr best = bound;
  for (const Term& own : Polynomial(bound).terms) {
    for (const Term& other : Polynomial(slack).terms) {
      const int64_t times = -own.coefficient / other.coefficient;
      if (own.monomial != other.monomial || times <= 0) continue;
      if (const Expr raised = bound + slack * times; raised->range.high < best->range.high) best = raised;
    }
  }
  return best;
}

}  // namespace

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

Expr without_repeated_masks(Expr expr) {
  return Rewriter([](Expr original, const std::vector<Expr>& inputs) {
    if (!original.is(Op::kSelect)) return Expr();
    const auto [mask, value] = split_mask(rebuild(original, inputs));
    if (!value.is(Op::kRead)) return Expr();
    std::vector<Expr> conditions;
    add_conjuncts(value[1], conditions);
    const size_t own = conditions.size();
    add_conjuncts(mask, conditions);
    return conditions.size() == own ? value : Expr();
  })(expr);
}

bool provably_less_where(Expr a, Expr b, Expr condition) {
  std::vector<Expr> conditions;
  add_conjuncts(condition, conditions);
  Expr bound = a - b;
  for (const Expr each : conditions) {
    if (const std::optional<Expr> slack = slack_of(each)) bound = tightened(bound, *slack);
  }
  return provably_less(bound, 0);
}

}  // namespace fusewright
