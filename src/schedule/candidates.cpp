#include "schedule/candidates.h"

#include "ir/arithmetic.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "schedule/skinny.h"
#include "schedule/sweeps.h"

namespace fusewright {

std::vector<Candidate> candidates_for(const Group& group, const Target& target) {
  std::vector<Candidate> candidates;
  if (group.contraction) candidates = skinny_candidates(group, target);
  // Sweeps read a dense weight as fast as any kernel when there is one row, and need no second copy of it.
  const bool is_dense_vector =
      group.contraction && group.contraction->coding == Coding::kFloat && group.contraction->rows == 1;
  if (!candidates.empty() && !is_dense_vector) return candidates;
  std::vector<Candidate> by_sweeps;
  for (SweepProgram& program : sweep_programs(group.sweeps, group.slots, target)) {
    by_sweeps.push_back({describe(program), group.slots, {}, {std::move(program)}});
  }
  return concatenated(std::move(by_sweeps), candidates);
}

Candidate plain_candidate(const Group& group, const Target& target) {
  return {"plain", group.slots, {}, {SweepProgram{group.sweeps, {.row_threads = target.is_gpu ? 64 : 1}}}};
}

Group in_float64(Group group) {
  Rewriter widen([](Expr expr, const std::vector<Expr>& inputs) {
    if (expr.is(Op::kToBits)) return rebuild(expr, {promote(inputs[0], expr[0]->dtype)});
    if (expr->dtype != DType::kF32) return Expr();
    switch (expr->op) {
      case Op::kVariable:
        return variable(expr->payload, DType::kF64);
      case Op::kRound:
      case Op::kCast:
        return promote(inputs[0], DType::kF64);
      default:
        return promote(inputs.empty() ? expr : rebuild(expr, inputs), DType::kF64);
    }
  });
  group.contraction.reset();
  group.sweeps.rewrite(std::ref(widen));
  for (Reduction& reduction : group.sweeps.reductions) {
    for (std::vector<Expr>* exprs :
         {&reduction.results, &reduction.monoid.identity, &reduction.monoid.combine})
      *exprs = widen(*exprs);
  }
  for (Slot& slot : group.slots) {
    if (slot.is_written && is_float(slot.dtype)) slot.dtype = DType::kF64;
  }
  return group;
}

}  // namespace fusewright
