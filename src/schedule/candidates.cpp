#include "schedule/candidates.h"

#include "ir/arithmetic.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "schedule/matrices.h"
#include "schedule/skinny.h"
#include "schedule/sweeps.h"
#include "schedule/tiles.h"

namespace fusewright {

namespace {

std::vector<std::pair<std::string, Program>> named_programs(const Sweeps& sweeps,
                                                            const std::vector<Slot>& slots,
                                                            const Target& target) {
  std::vector<std::pair<std::string, Program>> named;
  const auto add = [&](auto programs) {
    for (auto& program : programs) named.emplace_back(describe(program), program);
  };
  target.is_triton ? add(tile_programs(sweeps, slots, target)) : add(sweep_programs(sweeps, slots, target));
  return named;
}

// A scatter starts from its monoid's identity.
Candidate running(std::string name, Program program, const Group& group, const Target& target) {
  Candidate candidate{std::move(name), group.slots};
  if (group.sweeps.scatters) {
    const int slot = group.sweeps.stores[0].slot;
    Sweeps fill{.rows = group.slots[slot].count};
    fill.stores = {{slot, fill.row(), group.sweeps.scatters->identity[0]}};
    candidate.run.push_back(named_programs(fill, group.slots, target)[0].second);
  }
  candidate.run.push_back(std::move(program));
  return candidate;
}

}  // namespace

std::vector<Candidate> candidates_for(const Group& group, const Target& target) {
  std::vector<Candidate> candidates;
  if (group.contraction && !target.is_triton) candidates = skinny_candidates(group, target);
  if (group.matrix) candidates = matrix_candidates(group, target);
  // Sweeps read a dense weight as fast as any kernel when there is one row, and need no second copy of it.
  const bool is_dense_vector =
      group.contraction && group.contraction->coding == Coding::kFloat && group.contraction->rows == 1;
  if (!candidates.empty() && !is_dense_vector) return candidates;
  std::vector<Candidate> by_sweeps;
  for (auto& [name, program] : named_programs(group.sweeps, group.slots, target))
    by_sweeps.push_back(running(name, std::move(program), group, target));
  return concatenated(std::move(by_sweeps), candidates);
}

Candidate plain_candidate(const Group& group, const Target& target) {
  const Program program = target.is_triton ? Program(tile_programs(group.sweeps, group.slots, target)[0])
                                           : plain_program(group.sweeps, target);
  return running("plain", program, group, target);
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
  if (std::optional<Monoid>& monoid = group.sweeps.scatters)
    *monoid = {monoid->name, widen(monoid->identity), widen(monoid->combine)};
  for (Slot& slot : group.slots) {
    if (slot.is_written && is_float(slot.dtype)) slot.dtype = DType::kF64;
  }
  return group;
}

}  // namespace fusewright
