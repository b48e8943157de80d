#include "schedule/matrices.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/arithmetic.h"
#include "ir/interval.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/masks.h"
#include "schedule/sweeps.h"
#include "schedule/tiles.h"

namespace fusewright {
namespace {

constexpr size_t kMostMatrixCandidates = 8;
constexpr int64_t kLargestBlock = 64 << 10;  // Of results, which stay in L2.
constexpr int kLargestBlockRows = 1056;

// In vector multiply-adds for each step of k, on the busiest core.
double estimated_cost(const MatrixProgram& program, const Target& target) {
  const MatrixSchedule& schedule = program.schedule;
  const MatrixForm& form = program.form;
  const int64_t panels = ceil_divide(form.columns->range.high, program.panel_columns());
  const int64_t blocks = form.batches->range.high * ceil_divide(panels, schedule.panels) *
                         ceil_divide(form.rows->range.high, schedule.block_rows);
  const double vectors = schedule.panels * schedule.vectors;
  const double loads = 1.0 / schedule.vectors + 1.0 / schedule.register_rows;
  const double packing =
      24 * vectors +
      (form.left.is(Op::kRead) && form.left->stored == form.left->dtype ? 0.3 : 2) * schedule.block_rows;
  return static_cast<double>(ceil_divide(blocks, target.processors)) *
         (schedule.block_rows * vectors * (1 + 0.2 * loads) + packing);
}

}  // namespace

std::vector<Store> matrix_stores(const Group& group) {
  Sweeps results{.stores = group.sweeps.stores};
  results.rewrite(Rewriter().replace(group.sweeps.row(), group.matrix->position));
  return results.stores;
}

bool repack_left_factor(MatrixForm& form, Candidate& candidate, const Target& target) {
  const Expr weight = split_mask(form.left).value;
  const auto is_fixed = [&](Expr each) { return candidate.slots[each->payload].is_fixed; };
  const Shape shape = {form.left_batches, form.rows, form.depth};
  const Expr count = element_count(shape);
  if (!form.reorders_left || !weight.is(Op::kRead) || form.left->has_symbol || count->has_symbol ||
      !std::ranges::all_of(find_all(Op::kRead, {&form.left, 1}), is_fixed))
    return false;
  const auto slot = static_cast<int>(candidate.slots.size());
  Sweeps packing{.rows = count};
  const Expr element = substitute(form.rounded(form.left), {form.batch(), form.m(), form.k()},
                                  unflatten(packing.row(), shape));
  packing.stores = {{slot, packing.row(), element}};
  candidate.slots.push_back({.name = "filters", .dtype = weight->stored, .count = count, .is_written = true});
  packing.guard_reads(candidate.slots);
  candidate.prepare.push_back(target.is_triton ? Program(tile_programs(packing, candidate.slots, target)[0])
                                               : sweep_programs(packing, candidate.slots, target)[0]);
  form.left = read(slot, weight->stored,
                   flatten({form.batch() % form.left_batches, form.m(), form.k()}, shape), boolean(true));
  return true;
}

std::vector<Candidate> matrix_candidates(const Group& group, const Target& target) {
  Candidate common{.slots = group.slots};
  MatrixProgram program{*group.matrix, {}, group.sweeps.reductions[0].results[0], matrix_stores(group)};
  MatrixForm& form = program.form;
  repack_left_factor(form, common, target);
  for (Expr* factor : {&form.left, &form.right}) *factor = with_guarded_reads({*factor}, common.slots)[0];

  std::vector<std::pair<double, MatrixSchedule>> ranked;
  const int accumulators = target.vector_bytes == 64 ? 24 : 12;
  const int64_t rows = form.rows->range.high;
  for (int vectors = 1; vectors <= accumulators / 6; ++vectors) {
    const auto register_rows =
        static_cast<int>(ceil_divide(rows, ceil_divide(rows, std::min(accumulators / vectors, 8))));
    for (const int panels : {1, 2, 4}) {
      for (int64_t parts = ceil_divide(rows, kLargestBlockRows), tried = 0; tried < 6; parts *= 2, ++tried) {
        const auto block_rows = static_cast<int>(ceil_divide(rows, parts * register_rows) * register_rows);
        program.schedule = {target.vector_bytes, vectors, register_rows, panels, block_rows};
        if (int64_t{block_rows} * panels * program.panel_columns() <= kLargestBlock)
          ranked.emplace_back(estimated_cost(program, target), program.schedule);
      }
    }
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<double, MatrixSchedule>::first);
  std::vector<Candidate> candidates;
  for (const auto& [cost, schedule] : ranked) {
    program.schedule = schedule;
    const std::string name =
        fmt::format("matrix registers={}x{} block={}x{}", schedule.register_rows, program.panel_columns(),
                    schedule.block_rows, schedule.panels * program.panel_columns());
    if (candidates.size() < kMostMatrixCandidates &&
        std::ranges::count(candidates, name, &Candidate::name) == 0)
      candidates.push_back({name, common.slots, common.prepare, {program}});
  }
  return candidates;
}

}  // namespace fusewright
