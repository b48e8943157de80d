#include "schedule/tiled/building.h"

#include <algorithm>
#include <cmath>

#include "ir/arithmetic.h"
#include "ir/interval.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/masks.h"
#include "schedule/sweeps.h"
#include "schedule/tiled/coded_weights.h"
#include "schedule/tiled/epilogues.h"
#include "schedule/tiled/helpers.h"
#include "schedule/tiled/registers.h"

namespace fusewright {
namespace {

// The least float16. It is added to each scaled element but zero, so that none is rounded away.
constexpr double kLeastHalf = 0x1p-24;
// Makes even the low half of a subnormal number a normal one.
constexpr double kScaleOfTf32Halves = 0x1p-24;
constexpr int64_t kMostPrefetchedBytes = 8 << 20;
constexpr int64_t kBytesOfTensorMap = 128;

Expr uncast(Expr value) { return value.is(Op::kCast) ? value[0] : value; }

Expr is_raised(int flag_slot) { return less(0, read(flag_slot, DType::kI32, 0, boolean(true))); }

class TiledBuilder {
 public:
  TiledBuilder(const TiledProblem& problem, const TiledSchedule& schedule, const Target& target,
               Candidate& candidate)
      : problem_(problem),
        form_(problem.form),
        schedule_(schedule),
        target_(target),
        layout_(problem, schedule),
        tile_(problem, schedule, layout_),
        lane_(axis(kDepthLaneAxis, problem.lanes)),
        candidate_(candidate),
        helpers_(candidate, target) {}

  // Scaled operands raise the flag when their sums are in doubt. With any others, it is the condition to run.
  // That kernel's partial results then take the place of the `earlier` ones.
  std::optional<PartialSummary> build(std::optional<int> flag_slot,
                                      const std::optional<PartialSummary>& earlier = {}) {
    TiledProgram program{schedule_, layout_, form_.arithmetic, form_.operand_type, problem_.column_tiles};
    program.tiles = element_count(extents_of_axes(tile_.all()));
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

    std::vector<Store> stores = problem_.group.stores_from_tile();
    const std::optional<Sweeps> adding =
        schedule_.parts > 1 ? std::optional(adding_parts(stores)) : std::nullopt;
    if (schedule_.piece_columns > 0) {
      program.in_shared = epilogue_in_shared(problem_, schedule_, layout_, tile_, stores);
    } else {
      program.in_registers = epilogue_in_registers(problem_, schedule_, tile_, stores);
    }
    if (form_.arithmetic == Arithmetic::kSplit)
      program.in_registers->guard = split_guard(*program.in_registers);
    if (flag_slot && form_.arithmetic == Arithmetic::kScaled) {
      program.scaled = scaled_guard(*flag_slot);
    } else if (flag_slot) {
      program.condition = is_raised(*flag_slot);
    }
    program.adds_apart = problem_.adds_apart;
    program.values_in_flight = values_in_flight(problem_, schedule_);
    if (form_.coded) program.coded = code_table(problem_, helpers_);
    if (schedule_.maps()) program.mapped = mapped_matrix(program.blocks);
    program.left = left_operand();
    program.right = right_operand(program.in_registers ? program.in_registers->run : 2);
    if (schedule_.is_hopper && schedule_.right == Loading::kStaged && problem_.right.is_fixed &&
        !program.condition && program.tiles->range.high <= 2 * target_.processors) {
      const Slot& weights = candidate_.slots[program.right.element->payload];
      program.prefetched_bytes =
          std::min(weights.count->range.low * size_of(weights.dtype), kMostPrefetchedBytes);
    }
    if (std::optional<PartialSummary>& partial = program.summary()) {
      partial->result.slot = earlier ? earlier->result.slot : helpers_.add_slot("summaries", DType::kF32, 0);
      Expr& count = candidate_.slots[partial->result.slot].count;
      count = maximum(
          count, problem_.group.summary->sweeps.rows * partial->parts * std::ssize(partial->monoid.identity));
    }
    const std::optional<PartialSummary> partial = program.summary();
    candidate_.run.emplace_back(std::move(program));
    if (adding) candidate_.run.emplace_back(sweep_programs(*adding, candidate_.slots, target_)[0]);
    for (size_t slot = 0; slot < problem_.group.slots.size(); ++slot) {
      if (stays_in_tile(static_cast<int>(slot))) candidate_.slots[slot].count = 1;
    }
    return partial;
  }

 private:
  // A scale for each row or column, as an expression over `line` and the tile's batch and variant.
  struct Scales {
    Expr line;
    Expr scale;

    Expr at(Expr place) const { return substitute(scale, line, place); }
  };

  bool stays_in_tile(int slot) const {
    const Group& group = problem_.group;
    const auto is_among = [&](const std::vector<Store>& stores) {
      return std::ranges::count(stores, slot, &Store::slot) > 0;
    };
    return (is_among(group.sweeps.stores) || is_among(group.last_in_tile().stores)) &&
           !is_among(group.stores_from_tile());
  }

  // Makes the tiled kernel store each part's sums, and gives the kernel that adds them in a fixed order.
  Sweeps adding_parts(std::vector<Store>& stores) {
    const Sweeps& whole = problem_.group.sweeps;
    const Expr total = whole.reductions[0].results[0];
    const int slot = helpers_.add_slot("parts", total->dtype, whole.rows * schedule_.parts);
    const Expr row = whole.row();
    const bool reorders = form_.columns_are_neighbours;
    stores = {{slot, tile_.part * whole.rows + (reorders ? form_.with_columns_last(row) : row), total}};
    Sweeps adding = whole;
    adding.columns = schedule_.parts;
    if (reorders) adding.rewrite(Rewriter().replace(row, form_.from_columns_last(row)));
    adding.reductions[0].operands = {
        read(slot, total->dtype, adding.column() * whole.rows + row, boolean(true))};
    return adding;
  }

  Scales measured(const FactorTraits& traits, Expr count,
                  const std::function<Expr(Expr line, Expr k)>& factor) {
    if (!problem_.measures) return {0, real(kScaleOfTf32Halves, DType::kF32)};
    const Expr line = axis(kPositionAxis, count);
    const Expr depth = problem_.variants == 1 ? tile_.depth() : Expr(problem_.deepest);
    return {line, helpers_.measure(traits, {tile_.batch, tile_.variant, line}, depth,
                                   std::bind_front(factor, line))};
  }

  // Rows that only pad the tile multiply whatever lies in shared memory.
  Expr is_used(Expr row) const {
    return all_within(tile_.in_box(row), {schedule_.box.begin(), schedule_.box.end()});
  }

  ScaledGuard scaled_guard(int flag_slot) {
    row_scales_ = {0, helpers_.sample(form_, flag_slot)};
    const Expr line = axis(kPositionAxis, form_.count(&TiledDimension::columns));
    column_scales_ = {line, helpers_.measure(problem_.right, {tile_.batch, line}, tile_.rights_in_column(),
                                             [&](Expr k) { return tile_.any_right(line, k); })};
    const Expr row = axis(kTileRowAxis, schedule_.rows());
    ScaledGuard guard{.row = row,
                      .is_used = is_used(row),
                      .column = axis(kTileColumnAxis, schedule_.columns),
                      // A sum's error from elements that lost digits is at most about 2^-11 of this.
                      .smallest_sure = 4 * std::sqrt(problem_.deepest * std::ssize(problem_.taps[0]) + 1),
                      .doubt = {flag_slot, 0, integer(1, DType::kI32)}};
    guard.scale = row_scales_->scale * math("fabs", column_scales_->at(tile_.column_at(guard.column)));
    return guard;
  }

  // Staging has time to see that no element is rounded away. Triangular and sparse operands need that.
  bool has_exact_zeros() const {
    return problem_.measures && schedule_.left == Loading::kStaged && schedule_.right == Loading::kStaged;
  }

  Expr scaled(Expr element, Expr scale) const {
    const Expr product = element * inverse_of_scale(scale);
    if (form_.arithmetic == Arithmetic::kScaled)
      return select(equal(element, 0), element, product + real(kLeastHalf, DType::kF32));
    const Expr least = real(kLeastHalf, DType::kF32);
    const Expr vanishes = less(math("fabs", product), least) & logical_not(equal(element, 0));
    return has_exact_zeros() ? select(vanishes, select(less(element, 0), -least, least), product) : product;
  }

  SplitGuard split_guard(const RegisterEpilogue& epilogue) {
    row_scales_ = measured(problem_.left, problem_.row_groups[0].extent,
                           [&](Expr row, Expr k) { return tile_.left_at({row}, {}, k); });
    column_scales_ = measured(problem_.right, form_.count(&TiledDimension::columns),
                              [&](Expr column, Expr k) { return tile_.right_at(column, {}, k); });
    const Expr row = tile_.rows_at({epilogue.row})[0];
    const Expr column = tile_.column_at(epilogue.any_column);
    const Expr k = axis(kTermAxis, extents_of_axes({tile_.stage})[0] * (schedule_.chunks * problem_.lanes));
    const Expr term = tile_.left_at({row}, {}, tile_.first_depth() + k) *
                      tile_.right_at(column, {}, tile_.first_depth() + k);
    Expr row_scale = row_scales_->at(row);
    if (!problem_.measures) row_scale = select(is_used(epilogue.row), -row_scale, row_scale);
    return {row_scale, column_scales_->at(column), with_guarded_reads({term}, candidate_.slots)[0], k,
            has_exact_zeros()};
  }

  Expr depth_at(Expr chunk) const {
    return tile_.first_depth() + (tile_.stage * schedule_.chunks + chunk) * problem_.lanes + lane_;
  }

  MappedMatrix mapped_matrix(Expr blocks) {
    const bool is_left = schedule_.left == Loading::kMapped;
    return {helpers_.add_slot("tensor_maps", DType::kU8, blocks->range.high * kBytesOfTensorMap),
            form_.count(is_left ? &TiledDimension::rows : &TiledDimension::columns),
            tile_.depth(),
            *(is_left ? problem_.left : problem_.right).pitch,
            is_left ? tile_.row_blocks[0] * schedule_.box[0] : tile_.column_block * schedule_.columns,
            substitute(depth_at(0), lane_, 0)};
  }

  TileOperand left_operand() {
    TileOperand operand{schedule_.left, problem_.left.along_depth, layout_.left,
                        axis(kChunkAxis, problem_.planes * schedule_.chunks),
                        axis(kPositionAxis, layout_.positions)};
    if (form_.coded) operand.element = packed_stage(problem_, schedule_, layout_, tile_, helpers_);
    if (schedule_.left == Loading::kMapped) operand.element = uncast(tile_.left_at({0}, {}, 0));
    if (operand.element) return operand;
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
    const Index in_halo = unflatten(operand.position, {layout_.halo.begin(), layout_.halo.end()});
    const Index rows = tile_.rows_at(in_halo);
    operand.element = tile_.left_at(rows, taps, depth_at(operand.chunk % schedule_.chunks));
    // Copies pass L1 by, so every block's padding would queue for the same lines of L2.
    if (operand.loading == Loading::kCopied)
      operand.element = select(tile_.has_rows(in_halo), operand.element, 0);
    if (row_scales_) operand.element = scaled(operand.element, row_scales_->at(rows[0]));
    return loaded(operand, problem_.left, "rows");
  }

  TileOperand right_operand(int run) {
    TileOperand operand{schedule_.right, problem_.right.along_depth, layout_.right,
                        axis(kChunkAxis, std::ssize(layout_.right_chunks)),
                        axis(kPositionAxis, schedule_.columns)};
    if (schedule_.right == Loading::kMapped) {
      operand.element = uncast(tile_.right_at(0, {}, 0));
      return operand;
    }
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
    // See Run in cuda/device/tiled_epilogues.cuh.
    const Expr place = operand.position;
    const Expr in_tile =
        place / (4 * run) * (4 * run) + place / 2 % 4 * run + place / 8 % (run / 2) * 2 + place % 2;
    const Expr column = tile_.column_at(in_tile);
    operand.element =
        select(less_equal(0, chunk), tile_.right_at(column, taps, depth_at(maximum(chunk, 0))), 0);
    if (operand.loading == Loading::kCopied)
      operand.element = select(tile_.has_column(in_tile), operand.element, 0);
    if (column_scales_) operand.element = scaled(operand.element, column_scales_->at(column));
    return loaded(operand, problem_.right, "columns");
  }

  TileOperand loaded(TileOperand operand, const FactorTraits& traits, const std::string& name) {
    if (operand.loading == Loading::kStaged) return staged(operand, traits, name);
    if (operand.loading == Loading::kCopied) {
      const MaskedFactor first(substitute(operand.element, lane_, 0));
      const Expr access = uncast(first.value);
      operand.element = rebuild(access, {access[0], first.mask});
    }
    operand.element = without_repeated_masks(with_guarded_reads({operand.element}, candidate_.slots)[0]);
    return operand;
  }

  TileOperand staged(TileOperand operand, const FactorTraits& traits, const std::string& name) {
    Index outer = concatenated(tile_.all(), {tile_.stage});
    std::erase_if(outer, [&](Expr each) { return !operand.element.depends_on(each); });
    const Expr first = flatten(outer, extents_of_axes(outer)) * (operand.layout.units * problem_.lanes);
    const int slot =
        helpers_.add_slot(name, form_.operand_type,
                          element_count(extents_of_axes(outer)) * (operand.layout.units * problem_.lanes));
    const Expr offset =
        first + (operand.chunk * operand.layout.pitch + operand.position) * problem_.lanes + lane_;
    const Expr high = form_.as_operand(operand.element);
    Sweeps sweeps{.stores = {{slot, offset, form_.operand_type == DType::kF32 ? high : operand.element}}};
    if (problem_.pieces == 2) {
      sweeps.stores.push_back(
          {slot, offset + extents_of_axes({operand.chunk})[0] * (operand.layout.pitch * problem_.lanes),
           form_.as_operand(operand.element - high)});
    }
    const Index order =
        concatenated(outer, traits.along_depth ? Index{operand.position, operand.chunk, lane_}
                                               : Index{operand.chunk, operand.position, lane_});
    sweeps.rows = element_count(extents_of_axes(order));
    sweeps.rewrite(Rewriter().replace(order, unflatten(sweeps.row(), extents_of_axes(order))));
    helpers_.add(traits, sweeps, SweepSchedule{.lanes = problem_.lanes, .row_threads = 256});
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
  Candidate& candidate_;
  HelperKernels helpers_;
  std::optional<Scales> row_scales_;
  std::optional<Scales> column_scales_;
};

// Each kernel that may have run has its own partial results, and a condition on which they are the true ones.
void merge_summaries(const Group& group, const std::vector<std::pair<PartialSummary, Expr>>& partials,
                     Candidate& candidate, const Target& target) {
  Sweeps merging = group.summary->sweeps;
  merging.columns = 1;
  for (const auto& [partial, is_true] : partials) merging.columns = maximum(merging.columns, partial.parts);
  Reduction& reduction = merging.reductions[0];
  const auto width = std::ssize(reduction.operands);
  for (int each = 0; each < width; ++each) {
    Expr& operand = reduction.operands[each] = reduction.monoid.identity[each];
    for (const auto& [partial, is_true] : partials) {
      const Expr is_there = is_true & less(merging.column(), partial.parts);
      const Expr offset = (merging.row() * partial.parts + merging.column()) * width + each;
      operand = select(is_there, read(partial.result.slot, DType::kF32, offset, is_there), operand);
    }
  }
  candidate.run.emplace_back(sweep_programs(merging, candidate.slots, target)[0]);
}

}  // namespace

Candidate tiled_candidate(const TiledProblem& problem, const TiledSchedule& schedule, const Target& target) {
  Candidate candidate{"", problem.group.slots};
  if (const auto partial = TiledBuilder(problem, schedule, target, candidate).build(std::nullopt))
    merge_summaries(problem.group, {{*partial, boolean(true)}}, candidate, target);
  return candidate;
}

Candidate scaled_candidate(const TiledProblem& problem, const TiledSchedule& schedule,
                           const TiledProblem& in_tf32, const TiledSchedule& fallback, const Target& target) {
  Candidate candidate{"", problem.group.slots};
  const int flag_slot = HelperKernels(candidate, target).add_slot("doubt", DType::kI32, 1);
  const auto first = TiledBuilder(problem, schedule, target, candidate).build(flag_slot);
  const auto second = TiledBuilder(in_tf32, fallback, target, candidate).build(flag_slot, first);
  if (first) {
    merge_summaries(problem.group,
                    {{*first, logical_not(is_raised(flag_slot))}, {*second, is_raised(flag_slot)}}, candidate,
                    target);
  }
  return candidate;
}

}  // namespace fusewright
