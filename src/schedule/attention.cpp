#include "schedule/attention.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/arithmetic.h"
#include "ir/interval.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/attention.h"
#include "passes/products.h"
#include "schedule/attention_masks.h"
#include "schedule/sweeps.h"

namespace fusewright {
namespace {

using AttentionKind = AttentionSchedule::Kind;

constexpr size_t kMostAttentionCandidates = 12;
constexpr int kMostWarpgroupCandidates = 8;
constexpr int64_t kFewestRowsOfWarpgroups = 64;
constexpr int64_t kFewestKeysOfPart = 128;
constexpr int64_t kFewestKeysOfSummary = 512;
constexpr int64_t kMostParts = 128;
constexpr int64_t kTensorMapBytes = 128;
constexpr int kRoomAroundPanels = 2048;  // For aligning them, and for barriers and drafts of tensor maps.

constexpr int kSplittingThreads = 256;
constexpr int kPlainThreads = 128;

int padded_to(Expr size, int step) { return static_cast<int>(ceil_divide(size->payload, step)) * step; }

// Where neighbouring heads share their keys and values, they become rows of one head, which reads those once.
Attention with_heads_as_rows(const Attention& attention) {
  const std::array shared = {attention.key_features[0], attention.values[0]};
  std::vector<Expr> runs = {attention.batches};
  for (const Expr quotient : find_all(Op::kFloorDiv, shared)) runs.push_back(quotient[1]);
  for (const Expr run : runs) {
    const std::optional<Expr> batches = divide_exactly(attention.batches, run);
    if (!batches || !run.is(Op::kConstant)) continue;
    AttentionForm form = attention;
    form.batches = *batches;
    form.rows = attention.rows * run;
    const Attention packed =
        Attention::of(form, Rewriter()
                                .replace(attention.batch(), form.batch() * run + form.row() % run)
                                .replace(attention.row(), form.row() / run)(attention.expressions()));
    if (!packed.key_features.depends_on(form.row()) && !packed.values.depends_on(form.row())) return packed;
  }
  return attention;
}

// Roughly, in cycles of the busiest multiprocessor.
double estimated_cycles(const AttentionProgram& program, bool skips, const Target& target) {
  const AttentionSchedule& schedule = program.schedule;
  const Attention& attention = program.attention;
  const bool is_hopper = schedule.kind == AttentionKind::kWarpgroups;
  const int64_t tiles =
      attention.batches->range.high * ceil_divide(attention.rows->range.high, schedule.block_rows);
  const auto steps = static_cast<double>(
      ceil_divide(attention.keys->range.high, int64_t{schedule.block_keys} * schedule.parts));
  const double features = program.padded_depth() + program.padded_columns();
  const auto waves = static_cast<double>(ceil_divide(tiles * schedule.parts, target.processors));
  const double scores =
      schedule.block_rows * (schedule.block_keys + 16.0) * (features * (2 * program.halves() - 1) + 96);
  if (is_hopper)
    return 4000 + waves * (steps + 1) * scores / 2200 * (skips && !schedule.pairs_tiles ? 1.2 : 1);
  // A warp is bound by its own latency until its multiprocessor has several.
  const double busy_warps = std::min(waves * program.threads() / 32, 6.0);
  const double arithmetic = scores / (schedule.row_tiles > 1 ? 220 : 200) / busy_warps;
  const double reading = 2 * schedule.block_keys * features / 40;
  return waves * (steps + 1) * std::max(arithmetic, reading) +
         (schedule.parts > 1 ? 4000 + 40 * schedule.parts : 0);
}

std::vector<AttentionSchedule> warpgroup_schedules(const Attention& attention, bool skips,
                                                   const Target& target) {
  std::vector<AttentionSchedule> schedules;
  if (target.capability != 90 ||
      std::min(attention.rows->range.high, attention.keys->range.high) < kFewestRowsOfWarpgroups)
    return schedules;
  for (const auto& [rows, registers] : {std::pair{128, attention.is_split() ? 192 : 184}, {192, 128}}) {
    int fitting = 0;
    for (const int keys : {192, 160, 128, 96, 64}) {
      AttentionProgram program{attention, {AttentionKind::kWarpgroups, rows, keys}};
      AttentionSchedule& schedule = program.schedule;
      schedule.most_blocks = target.processors;
      schedule.query_stages = 2;
      if (program.shared_bytes() > target.max_shared_bytes) schedule.query_stages = 1;
      // A tile is split in registers.
      if (attention.is_split() && keys > 128) continue;
      if (keys / 2 + (keys / 4 + program.padded_columns() / 2) * program.halves() > registers ||
          program.shared_bytes() > target.max_shared_bytes || ++fitting > 4) {
        continue;
      }
      schedules.push_back(schedule);
      schedule.pairs_tiles = true;
      if (skips) schedules.push_back(schedule);
    }
  }
  return schedules;
}

std::vector<AttentionSchedule> warp_schedules(const Attention& attention, const Target& target) {
  std::vector<AttentionSchedule> schedules;
  const int64_t rows = attention.rows->range.high;
  const int64_t features = attention.depth->payload + attention.columns->payload;
  for (const auto& [block_rows, row_tiles] : {std::pair{16, 1}, {32, 1}, {64, 1}, {128, 1}, {128, 2}}) {
    if (block_rows >= 2 * std::max<int64_t>(rows, 16) ||
        (row_tiles > 1 && (features > 128 || attention.is_split())))
      continue;
    const int64_t tiles = attention.batches->range.high * ceil_divide(rows, block_rows);
    AttentionProgram program{attention, {AttentionKind::kWarps, block_rows}};
    AttentionSchedule& schedule = program.schedule;
    schedule.row_tiles = row_tiles;
    schedule.block_keys = block_rows == 16 || features * program.halves() > 256 ? 32 : 64;
    schedule.stages = block_rows == 16 ? 3 : 2;
    if (program.shared_bytes() > target.max_shared_bytes) schedule.stages = 2;
    const int64_t most = std::clamp<int64_t>(attention.keys->range.high / kFewestKeysOfPart, 1,
                                             attention.is_split() ? 1 : kMostParts);
    for (const int64_t blocks_each : {0, 1, 2, 4, 8}) {
      schedule.parts =
          static_cast<int>(std::clamp<int64_t>(blocks_each * target.processors / tiles, 1, most));
      if (blocks_each == 0 || (schedule.parts != schedules.back().parts && blocks_each * block_rows <= 256))
        schedules.push_back(schedule);
    }
  }
  return schedules;
}

std::string name_of_schedule(const AttentionProgram& program) {
  const AttentionSchedule& schedule = program.schedule;
  return fmt::format(
      "attention{} {}={} block={}x{}{}{}", program.attention.is_split() ? " in split float16," : "",
      schedule.kind == AttentionKind::kWarps ? "warps" : "warpgroups",
      schedule.block_rows / (schedule.kind == AttentionKind::kWarps ? 16 * schedule.row_tiles : 64),
      schedule.block_rows, schedule.block_keys, schedule.pairs_tiles ? " paired" : "",
      schedule.parts > 1 ? fmt::format(" parts={}", schedule.parts) : "");
}

// Weighs each part's sums by how its largest score compares with the row's.
Sweeps merging_of_parts(const Attention& attention, int parts, int parts_slot, int result_slot) {
  Sweeps sweeps{attention.batches * attention.rows * attention.columns, parts};
  const Expr query = sweeps.row() / attention.columns;
  const Expr column = sweeps.row() % attention.columns;
  const auto of_part = [&](Expr place) {
    return read(parts_slot, DType::kF32,
                (query * parts + sweeps.column()) * (attention.columns + kStatisticsOfPart) + place,
                boolean(true));
  };
  const Expr largest = variable(0, DType::kF32);
  const Expr sum = variable(2, DType::kF32);
  const Expr total = Attention::total();
  const Expr origin = select(equal(largest, real(-INFINITY, DType::kF32)), 0, largest);
  const Expr share = math(
      "exp", (of_part(attention.columns) - origin) * real(ScoreParts(attention.score).scale, DType::kF32));
  const Monoid adding = simple_monoid(Op::kAdd, DType::kF32);
  sweeps.reductions = {{simple_monoid(Op::kMax, DType::kF32), {of_part(attention.columns)}, {largest}},
                       {adding, {share * of_part(attention.columns + 1)}, {total}},
                       {adding, {share * of_part(column)}, {sum}}};
  const Expr position =
      substitute(attention.position, {attention.batch(), attention.row(), attention.column()},
                 {query / attention.rows, query % attention.rows, column});
  sweeps.stores = {{result_slot, position, select(attention.gives_zeros, 0, sum / total)}};
  return sweeps;
}

// Positions cannot tell which blocks a mask in memory hides, so a kernel looks at it first.
bool summarises_mask(const Attention& attention) {
  const Expr is_seen = ScoreParts(attention.score).is_seen;
  return !is_seen->has_variable && attention.rows->range.high >= kFewestRowsOfWarpgroups &&
         attention.keys->range.high >= kFewestKeysOfSummary &&
         std::ranges::any_of(find_all(Op::kRead, {&is_seen, 1}),
                             [&](Expr each) { return each.depends_on(attention.key()); });
}

void add_mask_summary(AttentionProgram& program, Candidate& candidate, const Target& target) {
  const Attention& attention = program.attention;
  const Expr is_seen = ScoreParts(attention.score).is_seen;
  const Index axes = {attention.batch(), attention.row(), attention.key()};
  const Shape box = {constant_run(is_seen, axes[0]),
                     is_seen.depends_on(axes[1]) ? program.schedule.block_rows : attention.rows,
                     program.schedule.block_keys};
  const Shape extents = {attention.batches, attention.rows, attention.keys};
  Shape boxes;
  Shape looked_at;
  Index own_box;
  for (size_t each = 0; each < axes.size(); ++each) {
    const bool varies = is_seen.depends_on(axes[each]);
    boxes.push_back(varies ? ceil_div(extents[each], box[each]) : 1);
    looked_at.push_back(varies && each > 0 ? box[each] : 1);
    own_box.push_back(varies ? axes[each] / box[each] : 0);
  }
  Sweeps sweeps{element_count(boxes), element_count(looked_at)};
  Index place = unflatten(sweeps.row(), boxes);
  for (size_t each = 0; each < axes.size(); ++each)
    place[each] =
        minimum(place[each] * box[each] + unflatten(sweeps.column(), looked_at)[each], extents[each] - 1);
  const Expr seen = cast(substitute(is_seen, axes, place), DType::kI32);
  const Expr some = variable(0, DType::kI32);
  const Expr all = variable(1, DType::kI32);
  const int slot = static_cast<int>(candidate.slots.size());
  sweeps.reductions = {{simple_monoid(Op::kMax, DType::kI32), {seen}, {some}},
                       {simple_monoid(Op::kMin, DType::kI32), {seen}, {all}}};
  sweeps.stores = {{slot, sweeps.row(), some + all}};
  candidate.slots.push_back({"mask_summary", DType::kI32, sweeps.rows});
  candidate.run.emplace_back(sweep_programs(sweeps, candidate.slots, target)[0]);
  program.mask_summary = read(slot, DType::kI32, flatten(own_box, boxes), boolean(true));
}

Candidate candidate_of(AttentionProgram program, const Group& group, const Target& target) {
  Candidate candidate{name_of_schedule(program), group.slots};
  const auto add_slot = [&](const char* name, DType dtype, Expr count) {
    candidate.slots.push_back({name, dtype, count});
    return static_cast<int>(candidate.slots.size()) - 1;
  };
  const Attention attention = program.attention;
  const int parts = program.schedule.parts;
  std::optional<Program> afterwards;
  if (summarises_mask(attention)) add_mask_summary(program, candidate, target);
  if (program.schedule.kind == AttentionKind::kWarpgroups)
    program.scratch_slot = add_slot("tensor_maps", DType::kU8, 3 * kTensorMapBytes * target.processors);
  if (parts > 1) {
    const Expr per_query = (attention.columns + kStatisticsOfPart) * parts;
    const int slot = add_slot("attention_parts", DType::kF32, attention.batches * attention.rows * per_query);
    afterwards = sweep_programs(merging_of_parts(attention, parts, slot, program.result_slot),
                                candidate.slots, target)[0];
    program.attention.position =
        (attention.batch() * attention.rows + attention.row()) * per_query + attention.column();
    program.result_slot = slot;
  } else if (attention.is_split()) {
    const Expr pairs = 2 * attention.batches;
    program.first_split_slot =
        add_slot("query_halves", DType::kF16, pairs * attention.rows * attention.depth);
    add_slot("key_halves", DType::kF16, pairs * attention.keys * attention.depth);
    add_slot("value_halves", DType::kF16, pairs * attention.keys * attention.columns);
    AttentionProgram splitting = program;
    splitting.schedule.kind = AttentionKind::kSplitting;
    add_slot("scales", DType::kF32, splitting.blocks());
    candidate.run.emplace_back(splitting);
    afterwards = AttentionProgram{attention, {AttentionKind::kRepair}, program.result_slot};
  }
  candidate.run.emplace_back(program);
  if (afterwards) candidate.run.push_back(*afterwards);
  return candidate;
}

}  // namespace

int AttentionProgram::threads() const {
  if (is_plain()) return kPlainThreads;
  if (schedule.kind == AttentionKind::kSplitting) return kSplittingThreads;
  return 2 * schedule.block_rows / schedule.row_tiles +
         (schedule.kind == AttentionKind::kWarpgroups ? 128 : 0);
}

int AttentionProgram::own_columns() const {
  return static_cast<int>(std::gcd(attention.columns->payload, 32));
}

int AttentionProgram::padded_depth() const { return padded_to(attention.depth, 16); }

int AttentionProgram::padded_columns() const {
  return padded_to(attention.columns, attention.columns->payload > 192 ? 64 : 32);
}

int AttentionProgram::shared_bytes() const {
  const int keys = schedule.stages * schedule.block_keys;
  if (schedule.kind == AttentionKind::kWarps)
    return 2 * halves() * keys * (padded_depth() + padded_columns() + 16);
  if (schedule.kind != AttentionKind::kWarpgroups) return 0;
  const int queries = schedule.query_stages * schedule.block_rows;
  return 2 * halves() *
             ((keys + queries) * padded_to(attention.depth, 64) + keys * padded_to(attention.columns, 64)) +
         kRoomAroundPanels;
}

Expr AttentionProgram::blocks() const {
  if (is_plain())
    return ceil_div(attention.batches * attention.rows * (attention.columns / own_columns()), threads());
  if (schedule.kind == AttentionKind::kSplitting)
    return 3 * attention.batches * ceil_div(maximum(attention.rows, attention.keys), schedule.block_keys);
  const Expr tiles =
      attention.batches * ceil_div(attention.rows, schedule.block_rows * (schedule.pairs_tiles ? 2 : 1));
  return schedule.kind == AttentionKind::kWarps ? tiles * schedule.parts
                                                : minimum(tiles, schedule.most_blocks);
}

std::vector<Candidate> attention_candidates(const Group& group, const Target& target) {
  const Attention attention = attention_of(group);
  const bool skips = summarises_mask(attention) ||
                     !BoxTruth(attention, ScoreParts(attention.score).is_seen).may_hold.is_constant(1);
  const bool has_few_rows = attention.rows->range.high < kFewestRowsOfWarpgroups;
  const Attention packed = has_few_rows ? with_heads_as_rows(attention) : attention;
  const int result = group.sweeps.stores[0].slot;
  std::vector<AttentionProgram> programs;
  for (const AttentionSchedule& schedule : warpgroup_schedules(attention, skips, target))
    programs.push_back({attention, schedule, result});
  for (const AttentionSchedule& schedule : warp_schedules(packed, target))
    programs.push_back({packed, schedule, result});
  std::ranges::stable_sort(
      programs, {}, [&](const AttentionProgram& each) { return estimated_cycles(each, skips, target); });
  std::vector<Candidate> candidates;
  int by_warpgroups = 0;
  for (const AttentionProgram& program : programs) {
    if (program.schedule.kind == AttentionKind::kWarpgroups && ++by_warpgroups > kMostWarpgroupCandidates)
      continue;
    if (candidates.size() < kMostAttentionCandidates)
      candidates.push_back(candidate_of(program, group, target));
  }
  return candidates;
}

Candidate plain_attention(const Group& group) {
  return {"plain", group.slots, {}, {AttentionProgram{attention_of(group), {}, group.sweeps.stores[0].slot}}};
}

}  // namespace fusewright
