#include "schedule/tiled/building.h"

#include <algorithm>
#include <cmath>

#include "ir/arithmetic.h"
#include "ir/interval.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "schedule/sweeps.h"
#include "schedule/tiled/epilogues.h"

namespace fusewright {
namespace {

// A row's largest element is scaled to between 2^14 and 2^15. Two halves then hold 22 bits of any element
// down to 2^-18 of that, and still 18 bits at 2^-22.
constexpr int kScaledExponent = 14;
constexpr double kWidestSureSpread = 0x1p22;
// Scales within these bounds cannot make a sum overflow or vanish on its way back.
constexpr double kLargestSplit = 0x1p90;
constexpr double kSmallestSplit = 0x1p-66;

Shape extents_along(const Index& axes) {
  Shape extents;
  for (const Expr each : axes) extents.push_back(each == 0 ? 1 : each[0]);
  return extents;
}

// See finish_split() in cuda/device/tiled.cuh.
Expr scale_from(Expr largest, Expr smallest) {
  const auto number = [](double value) { return real(value, DType::kF32); };
  const Expr exponent = to_bits(largest, DType::kF32, DType::kU32) & integer(0x7f800000, DType::kU32);
  const Expr power = from_bits(exponent, DType::kF32) * number(std::ldexp(1, -kScaledExponent));
  const Expr can_split = less(largest, number(kLargestSplit)) & less(number(kSmallestSplit), largest);
  return select(can_split, select(less(smallest * number(kWidestSureSpread), largest), -power, power),
                select(equal(largest, 0), number(0), number(-INFINITY)));
}

// The inverse of a power of two, which is finite for zero.
Expr inverse_of_scale(Expr scale) {
  const Expr exponent = to_bits(scale, DType::kF32, DType::kU32) & integer(0x7f800000, DType::kU32);
  return from_bits(integer(0x7f000000, DType::kU32) - exponent, DType::kF32);
}

class TiledBuilder {
 public:
  TiledBuilder(const TiledProblem& problem, const TiledSchedule& schedule, const Target& target)
      : problem_(problem),
        form_(problem.form),
        schedule_(schedule),
        target_(target),
        layout_(problem, schedule),
        tile_(problem, schedule, layout_),
        lane_(axis(kDepthLaneAxis, problem.lanes)),
        candidate_{"", problem.group.slots} {}

  Candidate build() {
    TiledProgram program{schedule_, layout_, form_.arithmetic, form_.operand_type, problem_.column_tiles};
    program.tiles = element_count(extents_along(tile_.all()));
    program.tile = axis(kTileAxis, program.tiles);
    program.blocks = schedule_.is_specialised
                         ? minimum(program.tiles, target_.processors * schedule_.resident_blocks)
                         : program.tiles;
    const Index axes = tile_.all();
    const Index values = tile_.at_tile(program.tile);
    for (size_t each = 0; each < axes.size(); ++each)
      program.coordinates.emplace_back(axes[each], values[each]);
    program.stage = tile_.stage;
    program.stages = tile_.stages();
    program.lane = lane_;
    program.row_tile = axis(kTileRowAxis, schedule_.rows() / 64);
    program.first_row = tile_.first_row(program.row_tile);
    program.between_eights = tile_.between_eights();

    std::vector<Store> stores = problem_.group.sweeps.stores;
    const std::optional<Sweeps> adding =
        schedule_.parts > 1 ? std::optional(adding_parts(stores)) : std::nullopt;
    if (schedule_.piece_columns > 0) {
      program.in_shared = epilogue_in_shared(problem_, schedule_, layout_, tile_, stores);
    } else {
      program.in_registers = epilogue_in_registers(problem_, schedule_, tile_, stores);
    }
    if (form_.arithmetic == Arithmetic::kSplit)
      program.in_registers->guard = split_guard(*program.in_registers);
    program.left = left_operand();
    program.right = right_operand(program.in_registers ? program.in_registers->run : 2);
    candidate_.run.emplace_back(std::move(program));
    if (adding) candidate_.run.emplace_back(sweep_programs(*adding, candidate_.slots, target_)[0]);
    if (problem_.group.epilogue) candidate_.slots[problem_.group.epilogue->slot].count = 1;
    return std::move(candidate_);
  }

 private:
  // A scale for each row or column, as an expression over `line` and the tile's batch and variant.
  struct Scales {
    Expr line;
    Expr scale;

    Expr at(Expr place) const { return substitute(scale, line, place); }
  };

  int add_slot(const std::string& name, DType dtype, Expr count) {
    candidate_.slots.push_back({.name = name, .dtype = dtype, .count = count, .is_written = true});
    return static_cast<int>(candidate_.slots.size()) - 1;
  }

  void add_helper(const FactorTraits& traits, Sweeps sweeps, std::optional<SweepSchedule> schedule = {}) {
    sweeps.guard_reads(candidate_.slots);
    (traits.is_fixed ? candidate_.prepare : candidate_.run)
        .emplace_back(schedule ? SweepProgram{sweeps, *schedule}
                               : sweep_programs(sweeps, candidate_.slots, target_)[0]);
  }

  // Makes the tiled kernel store each part's sums, and gives the kernel that adds them in a fixed order.
  Sweeps adding_parts(std::vector<Store>& stores) {
    const Sweeps& whole = problem_.group.sweeps;
    const Expr total = whole.reductions[0].results[0];
    const int slot = add_slot("parts", total->dtype, whole.rows * schedule_.parts);
    stores = {{slot, tile_.part * whole.rows + whole.row(), total}};
    Sweeps adding = whole;
    adding.columns = schedule_.parts;
    adding.reductions[0].operands = {
        read(slot, total->dtype, adding.column() * whole.rows + whole.row(), boolean(true))};
    return adding;
  }

  Scales measured(const FactorTraits& traits, Expr count,
                  const std::function<Expr(Expr line, Expr k)>& factor) {
    const Index lines = {tile_.batch, tile_.variant, axis(kPositionAxis, count)};
    const Shape extents = extents_along(lines);
    const Expr all_lines = element_count(extents);
    const Expr depth = problem_.variants == 1 ? tile_.depth() : Expr(problem_.deepest);
    const int64_t workers = target_.processors * (traits.along_depth ? 8 : 2048);
    const int64_t parts = std::clamp<int64_t>(workers / all_lines->range.high, 1,
                                              ceil_divide(problem_.deepest, traits.along_depth ? 16384 : 64));
    const Expr length = parts == 1 ? depth : ceil_div(depth, 32 * parts) * 32;
    const Expr largest = variable(0, DType::kF32);
    const Expr smallest = variable(1, DType::kF32);
    const auto extremes = [&](Expr large, Expr small) {
      return std::vector<Reduction>{{simple_monoid(Op::kMax, DType::kF32), {large}, {largest}},
                                    {simple_monoid(Op::kMin, DType::kF32), {small}, {smallest}}};
    };

    Sweeps sweeps{all_lines * parts, length};
    const Expr size = substitute(math("fabs", factor(lines[2], axis(kTermAxis, length * parts))),
                                 concatenated(lines, {axis(kTermAxis, length * parts)}),
                                 concatenated(unflatten(sweeps.row() % all_lines, extents),
                                              {sweeps.row() / all_lines * length + sweeps.column()}));
    sweeps.reductions = extremes(size, select(equal(size, 0), real(INFINITY, DType::kF32), size));
    if (parts > 1) {
      const int slot = add_slot("extremes", DType::kF32, sweeps.rows * 2);
      sweeps.stores = {{slot, sweeps.row(), largest}, {slot, sweeps.rows + sweeps.row(), smallest}};
      add_helper(traits, sweeps);
      sweeps = {all_lines, parts};
      const Expr place = sweeps.column() * all_lines + sweeps.row();
      sweeps.reductions = extremes(read(slot, DType::kF32, place, boolean(true)),
                                   read(slot, DType::kF32, all_lines * parts + place, boolean(true)));
    }
    const int slot = add_slot("scales", DType::kF32, all_lines);
    sweeps.stores = {{slot, sweeps.row(), scale_from(largest, smallest)}};
    add_helper(traits, sweeps);
    return {lines[2], read(slot, DType::kF32, flatten(lines, extents), boolean(true))};
  }

  SplitGuard split_guard(const RegisterEpilogue& epilogue) {
    row_scales_ = measured(problem_.left, problem_.row_groups[0].extent,
                           [&](Expr row, Expr k) { return tile_.left_at({row}, {}, k); });
    column_scales_ = measured(problem_.right, form_.count(&TiledDimension::columns),
                              [&](Expr column, Expr k) { return tile_.right_at(column, {}, k); });
    const Expr row = tile_.rows_at({epilogue.row})[0];
    const Expr column = tile_.column_at(epilogue.any_column);
    const Expr k = axis(kTermAxis, extents_along({tile_.stage})[0] * (schedule_.chunks * problem_.lanes));
    const Expr term = tile_.left_at({row}, {}, tile_.first_depth() + k) *
                      tile_.right_at(column, {}, tile_.first_depth() + k);
    return {row_scales_->at(row), column_scales_->at(column), with_guarded_reads({term}, candidate_.slots)[0],
            k};
  }

  Expr depth_at(Expr chunk) const {
    return tile_.first_depth() + (tile_.stage * schedule_.chunks + chunk) * problem_.lanes + lane_;
  }

  TileOperand left_operand() {
    TileOperand operand{schedule_.left,
                        problem_.left.along_depth,
                        layout_.left_pitch,
                        layout_.left_units,
                        axis(kChunkAxis, problem_.planes * schedule_.chunks),
                        axis(kPositionAxis, layout_.positions)};
    TileCoordinates::Taps taps;
    Expr plane = operand.chunk / schedule_.chunks;
    for (auto rows = problem_.row_groups.rbegin();
         rows != problem_.row_groups.rend() && rows->halo != nullptr; ++rows) {
      std::vector<int> phases;
      std::vector<int> steps;
      for (const SlidingWindow::Tap& tap : rows->halo->planes) {
        phases.push_back(tap.phase);
        steps.push_back(tap.step);
      }
      const auto count = std::ssize(steps);
      taps.emplace(taps.begin(), looked_up(phases, plane % count), looked_up(steps, plane % count));
      plane = plane / count;
    }
    const Index rows = tile_.rows_at(unflatten(operand.position, {layout_.halo.begin(), layout_.halo.end()}));
    operand.element = tile_.left_at(rows, taps, depth_at(operand.chunk % schedule_.chunks));
    if (row_scales_) operand.element = operand.element * inverse_of_scale(row_scales_->at(rows[0]));
    return loaded(operand, problem_.left, "rows");
  }

  TileOperand right_operand(int run) {
    TileOperand operand{schedule_.right,
                        problem_.right.along_depth,
                        layout_.right_pitch,
                        layout_.right_units,
                        axis(kChunkAxis, std::ssize(layout_.right_chunks)),
                        axis(kPositionAxis, schedule_.columns)};
    // An even number of chunks is paired within each tap.
    const int stride = schedule_.chunks % 2 == 0 ? schedule_.chunks : 1;
    const auto tabulated = [&](const std::function<int(const RightChunk&)>& entry) {
      std::vector<int> table;
      for (size_t each = 0; each < layout_.right_chunks.size(); each += stride)
        table.push_back(entry(layout_.right_chunks[each]));
      return looked_up(table, operand.chunk / stride);
    };
    TileCoordinates::Taps taps;
    for (const RowGroup& rows : problem_.row_groups) {
      if (rows.halo == nullptr) continue;
      const auto tap_of = [&](const RightChunk& chunk) { return rows.halo->taps[(*chunk.tap)[taps.size()]]; };
      taps.emplace_back(tabulated([&](const RightChunk& chunk) { return tap_of(chunk).phase; }),
                        tabulated([&](const RightChunk& chunk) { return tap_of(chunk).step; }));
    }
    const Expr chunk = tabulated([](const RightChunk& each) { return each.chunk; }) + operand.chunk % stride;
    // See Run in cuda/device/tiled.cuh.
    const Expr place = operand.position;
    const Expr column = tile_.column_at(place / (4 * run) * (4 * run) + place / 2 % 4 * run +
                                        place / 8 % (run / 2) * 2 + place % 2);
    operand.element =
        select(less_equal(0, chunk), tile_.right_at(column, taps, depth_at(maximum(chunk, 0))), 0);
    if (column_scales_) operand.element = operand.element * inverse_of_scale(column_scales_->at(column));
    return loaded(operand, problem_.right, "columns");
  }

  TileOperand loaded(TileOperand operand, const FactorTraits& traits, const std::string& name) {
    if (operand.loading == Loading::kStaged) return staged(operand, traits, name);
    if (operand.loading == Loading::kCopied) {
      const MaskedFactor first(substitute(operand.element, lane_, 0));
      const Expr access = first.value.is(Op::kCast) ? first.value[0] : first.value;
      operand.element = rebuild(access, {access[0], first.mask});
    }
    operand.element = with_guarded_reads({operand.element}, candidate_.slots)[0];
    return operand;
  }

  TileOperand staged(TileOperand operand, const FactorTraits& traits, const std::string& name) {
    Index outer = concatenated(tile_.all(), {tile_.stage});
    std::erase_if(outer, [&](Expr each) { return !operand.element.depends_on(each); });
    const Expr first = flatten(outer, extents_along(outer)) * (operand.units * problem_.lanes);
    const int slot = add_slot(name, form_.operand_type,
                              element_count(extents_along(outer)) * (operand.units * problem_.lanes));
    const Expr offset = first + (operand.chunk * operand.pitch + operand.position) * problem_.lanes + lane_;
    Sweeps sweeps{.stores = {{slot, offset,
                              form_.arithmetic == Arithmetic::kTf32 ? form_.rounded(operand.element)
                                                                    : operand.element}}};
    if (problem_.pieces == 2) {
      sweeps.stores.push_back({slot,
                               offset + extents_along({operand.chunk})[0] * (operand.pitch * problem_.lanes),
                               operand.element - cast(operand.element, form_.operand_type)});
    }
    const Index order =
        concatenated(outer, traits.along_depth ? Index{operand.position, operand.chunk, lane_}
                                               : Index{operand.chunk, operand.position, lane_});
    sweeps.rows = element_count(extents_along(order));
    sweeps.rewrite(Rewriter().replace(order, unflatten(sweeps.row(), extents_along(order))));
    add_helper(traits, sweeps, SweepSchedule{.lanes = problem_.lanes, .row_threads = 256});
    operand.element = read(slot, form_.operand_type, first, boolean(true));
    return operand;
  }

  const TiledProblem& problem_;
  const TiledForm& form_;
  const TiledSchedule& schedule_;
  const Target& target_;
  const TiledLayout layout_;
  const TileCoordinates tile_;
  const Expr lane_;
  Candidate candidate_;
  std::optional<Scales> row_scales_;
  std::optional<Scales> column_scales_;
};

}  // namespace

Candidate tiled_candidate(const TiledProblem& problem, const TiledSchedule& schedule, const Target& target) {
  return TiledBuilder(problem, schedule, target).build();
}

}  // namespace fusewright
