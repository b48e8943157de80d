#include "ir/rewrite.h"

#include <unordered_set>

#include "ir/arithmetic.h"

namespace fusewright {
namespace {

int64_t own_cost(Expr expr) {
  if (expr->dtype == DType::kIndex || inputs_of(expr).empty() || expr.is(Op::kLoad) || expr.is(Op::kRead))
    return 0;
  switch (expr->op) {
    case Op::kMath:
      return math_functions()[expr->payload].cost;
    case Op::kPow:
    case Op::kAtan2:
      return 60;
    case Op::kDiv:
    case Op::kRem:
    case Op::kFloorDiv:
    case Op::kMod:
      return is_float(expr->dtype) ? 8 : expr[1].is(Op::kConstant) ? 2 : 30;
    default:
      return 1;
  }
}

}  // namespace

std::span<const Expr> inputs_of(Expr expr) {
  return expr.is(Op::kAxis) ? std::span<const Expr>() : std::span(expr->operands);
}

std::vector<Expr> post_order(std::span<const Expr> roots) {
  std::vector<Expr> order;
  std::unordered_set<Expr> seen;
  const auto visit = [&](const auto& self, Expr expr) -> void {
    if (!seen.insert(expr).second) return;
    for (const Expr input : inputs_of(expr)) self(self, input);
    order.push_back(expr);
  };
  for (const Expr root : roots) visit(visit, root);
  return order;
}

std::vector<Expr> find_all(Op op, std::span<const Expr> roots) {
  std::vector<Expr> found = post_order(roots);
  std::erase_if(found, [&](Expr expr) { return !expr.is(op); });
  return found;
}

Rewriter& Rewriter::replace(Expr from, Expr to) {
  if (!from.is(Op::kConstant)) done_[from] = to;
  return *this;
}

Rewriter& Rewriter::replace(std::span<const Expr> from, std::span<const Expr> to) {
  for (size_t each = 0; each < from.size(); ++each) replace(from[each], to[each]);
  return *this;
}

Expr Rewriter::operator()(Expr expr) {
  if (const auto found = done_.find(expr); found != done_.end()) return found->second;
  std::vector<Expr> inputs = (*this)(inputs_of(expr));
  Expr result = rule_ ? rule_(expr, inputs) : Expr();
  if (!result) result = inputs.empty() ? expr : rebuild(expr, std::move(inputs));
  return done_[expr] = result;
}

std::vector<Expr> Rewriter::operator()(std::span<const Expr> exprs) {
  std::vector<Expr> results;
  results.reserve(exprs.size());
  for (const Expr expr : exprs) results.push_back((*this)(expr));
  return results;
}

int64_t operation_count(std::span<const Expr> roots) {
  int64_t count = 0;
  for (const Expr expr : post_order(roots)) count += own_cost(expr);
  return count;
}

}  // namespace fusewright
