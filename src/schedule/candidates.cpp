#include "schedule/candidates.h"

#include <algorithm>

#include "ir/arithmetic.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/masks.h"
#include "schedule/attention.h"
#include "schedule/coded_dots.h"
#include "schedule/dots.h"
#include "schedule/matrices.h"
#include "schedule/skinny.h"
#include "schedule/sweeps.h"
#include "schedule/tiled/search.h"
#include "schedule/tiles.h"

namespace fusewright {

namespace {

constexpr size_t kMostTensorCoreCandidates = 16;
constexpr size_t kSweepsBesideTiles = 4;
constexpr double kSlowdownWorthMemory = 2.5;

using Ranking = std::vector<std::pair<double, Candidate>>;  // By estimated time.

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
  if (group.epilogue)
    candidate.run.push_back(named_programs(group.epilogue->sweeps, group.slots, target)[0].second);
  if (group.summary)
    candidate.run.push_back(named_programs(group.summary->sweeps, group.slots, target)[0].second);
  return candidate;
}

// Cells and summaries constrain the tiles, so storing what they read and reading it back may still win.
Ranking ranked_in_tiles(const Group& group, const Target& target) {
  Ranking ranked = tiled_candidates(group, target);
  if ((!group.epilogue && !group.summary) || (target.spares_memory && !ranked.empty())) return ranked;
  Group shorter = group;
  group.summary ? shorter.summary.reset() : shorter.epilogue.reset();
  const Sweeps& last = group.summary ? group.summary->sweeps : group.epilogue->sweeps;
  const SweepProgram apart = sweep_programs(last, group.slots, target)[0];
  const auto bytes = static_cast<double>(Group{group.slots, last}.bytes());
  const double rereading =
      target.launch_us + target.microseconds(bytes, 0) / share_of_bandwidth(apart, target);
  for (auto& [time, candidate] : ranked_in_tiles(shorter, target)) {
    candidate.name += ", then sweeps";
    candidate.run.emplace_back(apart);
    ranked.emplace_back(time + rereading, std::move(candidate));
  }
  std::ranges::stable_sort(ranked, {}, &Ranking::value_type::first);
  return ranked;
}

int64_t scratch_bytes(const Candidate& candidate) {
  int64_t bytes = 0;
  for (const Slot& slot : candidate.slots) bytes += slot.value < 0 ? slot.max_bytes() : 0;
  for (const Program& program : candidate.prepare)
    bytes -= candidate.slots[std::get<SweepProgram>(program).sweeps.stores[0].slot].max_bytes();
  return bytes;
}

// Only those that fit the spare memory, unless even the best of them is much slower.
Ranking ranked_within_memory(const Group& group, const Target& target) {
  Group unlimited = group;
  unlimited.spare_bytes.reset();
  Ranking all = ranked_in_tiles(unlimited, target);
  if (all.empty() || !group.spare_bytes) return all;
  const auto fits = [&](const auto& ranked) { return scratch_bytes(ranked.second) <= *group.spare_bytes; };
  Ranking fitting;
  std::ranges::copy_if(fits(all[0]) ? all : ranked_in_tiles(group, target), std::back_inserter(fitting),
                       fits);
  return !fitting.empty() && fitting[0].first <= kSlowdownWorthMemory * all[0].first ? fitting : all;
}

std::vector<Candidate> on_tensor_cores(const Group& group, const Target& target) {
  std::vector<Candidate> candidates;
  for (auto& [time, candidate] : ranked_within_memory(group, target)) {
    if (candidates.size() < kMostTensorCoreCandidates) candidates.push_back(std::move(candidate));
  }
  return candidates;
}

}  // namespace

std::vector<Candidate> candidates_for(const Group& group, const Target& target) {
  if (group.attention) return attention_candidates(group, target);
  std::vector<Candidate> candidates;
  if (group.contraction)
    candidates = (target.is_triton ? coded_dot_candidates : skinny_candidates)(group, target);
  if (group.matrix) candidates = (target.is_triton ? dot_candidates : matrix_candidates)(group, target);
  if (group.tiled) candidates = on_tensor_cores(group, target);
  // Sweeps read a dense weight as fast as any kernel when there is one row, and need no second copy of it.
  const bool is_dense_vector =
      group.contraction && group.contraction->coding == Coding::kFloat && group.contraction->rows == 1;
  // They also do a tiny product before the kernels that split its operands would have run.
  const bool is_split = group.tiled && group.tiled->arithmetic == Arithmetic::kSplit;
  const double size = static_cast<double>(group.operations()) / target.cheap_bytes;
  const bool is_tiny = is_split && size < 1;
  // And they need no scratch memory, which a small product is not worth.
  if (is_split && size < kSlowdownWorthMemory && group.spare_bytes) {
    std::erase_if(candidates,
                  [&](const Candidate& each) { return scratch_bytes(each) > *group.spare_bytes; });
  }
  if (!candidates.empty() && !is_dense_vector && !is_tiny) return candidates;
  std::vector<Candidate> by_sweeps;
  for (auto& [name, program] : named_programs(group.sweeps, group.slots, target))
    by_sweeps.push_back(running(name, std::move(program), group, target));
  if (is_tiny) by_sweeps.resize(std::min(by_sweeps.size(), kSweepsBesideTiles));
  return concatenated(std::move(by_sweeps), candidates);
}

Candidate plain_candidate(const Group& group, const Target& target) {
  if (group.attention) return plain_attention(group);
  const Program program = target.is_triton ? Program(tile_programs(group.sweeps, group.slots, target)[0])
                                           : plain_program(group.sweeps, target);
  return running("plain", program, group, target);
}

Group with_rounded_factors(Group group) {
  if (group.matrix && group.matrix->arithmetic) {
    Expr& summand = group.sweeps.reductions[0].operands[0];
    const auto [mask, product] = split_mask(summand);
    if (product.is(Op::kMul))
      summand = select(mask, group.matrix->rounded(product[0]) * group.matrix->rounded(product[1]), 0);
  }
  if (!group.tiled) return group;
  const TiledForm& form = *group.tiled;
  const Expr product = substitute(form.rounded(form.left) * form.rounded(form.right),
                                  axes_over(concatenated(form.shape, form.reduced)),
                                  concatenated(unflatten(group.sweeps.row(), form.shape),
                                               unflatten(group.sweeps.column(), form.reduced)));
  group.sweeps.reductions[0].operands = with_guarded_reads({product}, group.slots);
  return group;
}

Group in_float64(Group group) {
  Rewriter widen([&](Expr expr, const std::vector<Expr>& inputs) {
    if (expr.is(Op::kRead) && is_float(expr->dtype) && group.slots[expr->payload].is_written)
      return read(expr->payload, DType::kF64, inputs[0], inputs[1]);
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
  const auto widen_all = [&](Sweeps& sweeps) {
    sweeps.rewrite(std::ref(widen));
    for (Reduction& reduction : sweeps.reductions) {
      for (std::vector<Expr>* exprs :
           {&reduction.results, &reduction.monoid.identity, &reduction.monoid.combine})
        *exprs = widen(*exprs);
    }
  };
  widen_all(group.sweeps);
  if (group.epilogue) widen_all(group.epilogue->sweeps);
  if (group.summary) widen_all(group.summary->sweeps);
  if (std::optional<Monoid>& monoid = group.sweeps.scatters)
    *monoid = {monoid->name, widen(monoid->identity), widen(monoid->combine)};
  for (Slot& slot : group.slots) {
    if (slot.is_written && is_float(slot.dtype)) slot.dtype = DType::kF64;
  }
  return group;
}

}  // namespace fusewright
