#include "schedule/matrices.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/interval.h"
#include "ir/rewrite.h"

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
      24 * vectors + (program.left.is(Op::kRead) && program.left->stored == program.left->dtype ? 0.3 : 2) *
                         schedule.block_rows;
  return static_cast<double>(ceil_divide(blocks, target.processors)) *
         (schedule.block_rows * vectors * (1 + 0.2 * loads) + packing);
}

}  // namespace

std::vector<Candidate> matrix_candidates(const Group& group, const Target& target) {
  const MatrixForm& form = *group.matrix;
  Sweeps sweeps = group.sweeps;
  sweeps.rewrite(Rewriter().replace(sweeps.row(), form.position));
  const Expr product = sweeps.reductions[0].operands[0];
  if (!product.is(Op::kMul)) return {};
  const bool is_swapped = product[0].depends_on(form.n()) || product[1].depends_on(form.m());
  MatrixProgram program{form,
                        {},
                        sweeps.column(),
                        product[is_swapped ? 1 : 0],
                        product[is_swapped ? 0 : 1],
                        sweeps.reductions[0].results[0],
                        sweeps.stores};
  if (program.left.depends_on(form.n()) || program.right.depends_on(form.m())) return {};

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
      candidates.push_back({name, group.slots, {}, {program}});
  }
  return candidates;
}

}  // namespace fusewright
