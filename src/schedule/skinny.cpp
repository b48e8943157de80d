#include "schedule/skinny.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ir/arithmetic.h"
#include "ir/interval.h"
#include "ir/rewrite.h"
#include "schedule/skinny_weights.h"

namespace fusewright {
namespace {

constexpr size_t kMostSkinnyCandidates = 32;

// The slot that already holds the activations as the skeleton reads them.
std::optional<int> slot_holding_activations(const SkinnyProgram& program) {
  const Expr activation = program.activation;
  const bool as_it_lies = activation.is(Op::kRead) && activation->stored == program.operand_type &&
                          activation[1].is_constant(1) &&
                          activation[0] == program.contraction.m() * program.padded_depth + program.padded_k;
  return as_it_lies ? std::optional(static_cast<int>(activation->payload)) : std::nullopt;
}

Candidate with_schedule(const PackedContraction& packed, const SkinnySchedule& schedule, std::string name,
                        const Target& target) {
  Candidate candidate = packed.preparation;
  candidate.name = std::move(name);
  SkinnyProgram program = packed.program;
  program.schedule = schedule;
  if (schedule.staging != Staging::kComputed) {
    program.activations_slot =
        slot_holding_activations(program).value_or(static_cast<int>(candidate.slots.size()));
    if (!slot_holding_activations(program)) {
      const int64_t depth = program.padded_depth;
      candidate.run.emplace_back(
          fill_new_slot(candidate, "staged", program.operand_type,
                        program.contraction.rows * program.pieces * depth, target, [&](Expr offset) {
                          const Expr activation =
                              substitute(program.activation, {program.contraction.m(), program.padded_k},
                                         {offset / depth / program.pieces, offset % depth});
                          return activation_piece(program, activation, offset / depth % program.pieces);
                        }));
    }
  }
  candidate.run.emplace_back(std::move(program));
  return candidate;
}

// A guess at how far a schedule is from the best, or nothing if it cannot run.
std::optional<double> handicap_of(const SkinnyProgram& program, const Target& target) {
  const SkinnySchedule& schedule = program.schedule;
  const int64_t tiles = ceil_divide(program.contraction.columns, program.tile_columns);
  const int64_t chunks_per_warp = ceil_divide(program.padded_depth / 128, schedule.depth_warps);
  const int64_t inputs = program.contraction.rows * program.pieces;
  const int warps = schedule.column_warps * schedule.depth_warps;
  const int tiles_per_block = schedule.column_warps * schedule.tiles_per_warp;
  const int64_t input_tiles = ceil_divide(inputs, 8);
  const int64_t live_periods = inputs > 4 ? 1 : 128 / program.period;
  const int64_t registers =
      24 + 12 * input_tiles + 4 * live_periods * input_tiles +
      schedule.tiles_per_warp *
          (schedule.chunks_in_flight * 2 * program.contraction.bits + 4 * input_tiles * (1 + live_periods) +
           256 / program.period * program.stored_terms);
  const int64_t shared_bytes = SkinnySharedMemory(program).total;
  const bool idles = schedule.depth_warps > program.padded_depth / 128 || tiles_per_block > tiles;
  if (idles || warps > 32 || registers > std::min(230, 2048 / warps) ||
      shared_bytes > target.max_shared_bytes || schedule.chunks_in_flight > chunks_per_warp) {
    return std::nullopt;
  }
  const auto blocks = static_cast<double>(ceil_divide(tiles, tiles_per_block));
  const double blocks_per_processor = blocks / target.processors;
  const auto fitting = static_cast<double>(
      std::min({int64_t{32}, 2048 / registers / warps, target.max_shared_bytes / shared_bytes}));
  const double resident_warps = std::min(fitting, blocks_per_processor) * warps;
  const double bytes_in_flight =
      resident_warps * schedule.tiles_per_warp * schedule.chunks_in_flight * 256 * program.contraction.bits;
  // Each block that stages the activations, or each warp that does not, reads them again.
  const int sharing = schedule.staging == Staging::kDirect ? schedule.tiles_per_warp : tiles_per_block;
  const double rereading = static_cast<double>(inputs - 1) / (sharing * program.contraction.bits);
  const double waiting = schedule.staging == Staging::kCopied && inputs <= 2 ? 0.4 : 0;
  const bool needs_another_launch =
      schedule.staging != Staging::kComputed && !slot_holding_activations(program);
  return 0.5 * std::abs(std::log2(bytes_in_flight / 49152)) +
         0.7 * std::max(0.0, std::log2(16 / resident_warps)) +
         4 * (std::ceil(blocks_per_processor) / blocks_per_processor - 1) +
         (blocks_per_processor > fitting ? 0.7 : 0) + rereading + waiting + (needs_another_launch ? 1.0 : 0) +
         (program.table_slot >= 0 ? 0.2 * blocks_per_processor : 0);
}

std::vector<Candidate> for_tensor_cores(const PackedContraction& packed, const Target& target) {
  std::vector<std::pair<double, SkinnySchedule>> ranked;
  SkinnyProgram program = packed.program;
  for (const Staging staging : {Staging::kCopied, Staging::kDirect, Staging::kComputed}) {
    if (staging == Staging::kComputed && slot_holding_activations(program)) continue;
    for (const int tiles_per_warp : {1, 2, 3, 4}) {
      for (const int column_warps : {1, 2, 3, 4, 6, 8}) {
        for (const int depth_warps : {1, 2, 4, 8, 16}) {
          for (const int chunks_in_flight : {1, 2, 4}) {
            program.schedule = {tiles_per_warp, column_warps, depth_warps, chunks_in_flight, staging};
            if (const auto handicap = handicap_of(program, target))
              ranked.emplace_back(*handicap, program.schedule);
          }
        }
      }
    }
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<double, SkinnySchedule>::first);
  ranked.resize(std::min(ranked.size(), kMostSkinnyCandidates));
  std::vector<Candidate> candidates;
  for (const auto& [handicap, schedule] : ranked) {
    const char* staging = std::array{"direct", "copied", "computed"}[static_cast<int>(schedule.staging)];
    const std::string name =
        fmt::format("skinny tiles={} warps={}x{} in_flight={} {}", schedule.tiles_per_warp,
                    schedule.column_warps, schedule.depth_warps, schedule.chunks_in_flight, staging);
    candidates.push_back(with_schedule(packed, schedule, name, target));
  }
  return candidates;
}

std::vector<Candidate> for_vectors(const PackedContraction& packed, const Target& target) {
  const int rows = static_cast<int>(packed.program.contraction.rows);
  std::vector<Candidate> candidates;
  for (const int most : {4, 8, 2}) {
    const auto rows_per_pass = static_cast<int>(ceil_divide(rows, ceil_divide(rows, most)));
    const std::string name = fmt::format("skinny rows={}", rows_per_pass);
    if (std::ranges::count(candidates, name, &Candidate::name) == 0)
      candidates.push_back(with_schedule(packed, {.rows_per_pass = rows_per_pass}, name, target));
  }
  return candidates;
}

}  // namespace

SkinnySharedMemory::SkinnySharedMemory(const SkinnyProgram& program) : table(0) {
  const SkinnySchedule& schedule = program.schedule;
  const int64_t inputs = program.contraction.rows * program.pieces;
  activations = program.table_slot >= 0 ? 256 * 32 * 4 : 0;
  activation_stride = program.padded_depth + (schedule.staging == Staging::kDirect ? 0
                                              : program.period > 16                ? 32
                                                                                   : 16);
  partial_sums = activations + (schedule.staging == Staging::kDirect ? 0 : 2 * inputs * activation_stride);
  total =
      partial_sums + 4 * inputs * schedule.depth_warps * schedule.column_warps * schedule.tiles_per_warp * 16;
}

std::vector<Candidate> skinny_candidates(const Group& group, const Target& target) {
  const std::optional<PackedContraction> packed = pack_contraction(group, target);
  if (!packed) return {};
  return target.is_gpu ? for_tensor_cores(*packed, target) : for_vectors(*packed, target);
}

}  // namespace fusewright
