#include "schedule/tiled/coded_weights.h"

#include "ir/arithmetic.h"
#include "ir/rewrite.h"
#include "ir/shape.h"

namespace fusewright {
namespace {

constexpr int64_t kMostOperationsOfCode = 4;

// Row `lower` of a thread's two, where `quad` counts groups of four threads within the block.
Expr row_of(const TiledProblem& problem, Expr quad, Expr lower) {
  return problem.stores_pairs_of_rows() ? quad * 2 + lower : quad / 8 * 16 + quad % 8 + lower * 8;
}

// Two 4-bit codes are decoded at once, in the operands' own type, if that holds their scale and offset.
bool decodes_pairs(const TiledForm& form) {
  const Contraction& coded = *form.coded;
  return coded.coding == Coding::kLinear && coded.bits == 4 && coded.bias.is_constant(0) &&
         exactly_fits(coded.scale, form.operand_type) && exactly_fits(coded.offset, form.operand_type);
}

}  // namespace

Expr packed_stage(const TiledProblem& problem, const TiledSchedule& schedule, const TiledLayout& layout,
                  const TileCoordinates& tile, HelperKernels& helpers) {
  const Contraction& coded = *problem.form.coded;
  const int depth = schedule.chunks * problem.lanes;
  const Index outer = {tile.part, tile.row_blocks[0], tile.stage};
  const Shape stages = extents_of_axes(outer);
  const int words = 4 * layout.staged_left_units;
  const int slot = helpers.add_slot("codes", DType::kU32, element_count(stages) * words);
  // Padding repeats the nearest real weight, and meets zeros.
  const auto at = [&](Expr expr, Expr row, Expr k) {
    return substitute(
        expr, {coded.n(), coded.k()},
        {tile.rows_at({row})[0], minimum(tile.first_depth() + tile.stage * depth + k, coded.depth - 1)});
  };
  const auto fill = [&](int first, const Shape& extents, const std::function<Expr(const Index&)>& word) {
    const Expr count = element_count(extents);
    Sweeps sweeps{.rows = element_count(stages) * count};
    const Expr value = word(unflatten(sweeps.row() % count, extents));
    sweeps.stores = {{slot, sweeps.row() / count * words + first + sweeps.row() % count,
                      substitute(value, outer, unflatten(sweeps.row() / count, stages))}};
    helpers.add(problem.left, sweeps, SweepSchedule{.row_threads = 256});
  };

  fill(0, {schedule.rows() / 64, depth / 64, coded.bits / 4, 128, 4}, [&](const Index& place) {
    const Expr thread = place[3];
    Expr word = integer(0, DType::kU32);
    for (int each = 0; each < 32 / coded.bits; ++each) {
      const Expr element = (place[2] * 4 + place[4]) * (32 / coded.bits) + each;
      const Expr k = place[1] * 64 + element / 4 * 8 + thread % 4 * 2 + element % 2;
      const Expr code = at(coded.code, row_of(problem, place[0] * 32 + thread / 4, element / 2 % 2), k);
      const int bit = decodes_pairs(problem.form) ? each / 2 * 4 + each % 2 * 16 : coded.bits * each;
      word = binary(Op::kShiftLeft, cast(code, DType::kU32) & ((1 << coded.bits) - 1), bit) | word;
    }
    return word;
  });
  const Expr shift =
      coded.scale * (coded.offset - (coded.coding == Coding::kLinear ? 1 << coded.bits : 0)) + coded.bias;
  // See pair_of() in cuda/device/tiled_coded.cuh.
  const Expr offset =
      problem.form.operand_type == DType::kBF16 ? cast(coded.offset / 64, DType::kBF16) : coded.offset;
  fill(schedule.rows() * depth * coded.bits / 32, {depth / layout.period, schedule.rows() / 2, 2, 2},
       [&](const Index& place) {
         const bool in_pairs = decodes_pairs(problem.form);
         const Expr term = at(select(equal(place[3], 0), coded.scale, in_pairs ? offset : shift),
                              row_of(problem, place[1], place[2]), place[0] * layout.period);
         if (!in_pairs) return to_bits(term, DType::kF32, DType::kU32);
         return cast(to_bits(term, problem.form.operand_type, DType::kU16), DType::kU32) * 0x10001;
       });
  return read(slot, DType::kU32, flatten(outer, stages) * words, boolean(true));
}

CodeTable code_table(const TiledProblem& problem, HelperKernels& helpers) {
  const Contraction& coded = *problem.form.coded;
  if (coded.coding == Coding::kLinear) return {.bits = coded.bits, .in_pairs = decodes_pairs(problem.form)};
  if (!coded.table->reads_memory && operation_count({&coded.table, 1}) <= kMostOperationsOfCode)
    return {coded.bits, coded.entry(), coded.table};
  Sweeps sweeps{.rows = 1 << coded.bits};
  const int slot = helpers.add_slot("table", DType::kF32, sweeps.rows);
  sweeps.stores = {{slot, sweeps.row(), substitute(coded.table, coded.entry(), sweeps.row())}};
  helpers.add(problem.left, sweeps);
  return {coded.bits, coded.entry(), read(slot, DType::kF32, coded.entry(), boolean(true))};
}

}  // namespace fusewright
