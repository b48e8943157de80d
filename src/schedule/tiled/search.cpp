#include "schedule/tiled/search.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <set>

#include "base/text.h"
#include "ir/interval.h"
#include "ir/shape.h"
#include "schedule/tiled/boxes.h"
#include "schedule/tiled/building.h"
#include "schedule/tiled/estimates.h"
#include "schedule/tiled/registers.h"
#include "schedule/tiled/rough_math.h"

namespace fusewright {
namespace {

constexpr size_t kMostTiledCandidates = 16;
constexpr std::array kInstructionColumns = {8, 16, 24, 32, 48, 64, 80, 96, 112, 128, 160, 192, 256};
constexpr int kMostStages = 8;
constexpr int kMostRowsOfPanel = 256;
constexpr size_t kMostSteps = 96;
constexpr int kReservedSharedBytes = 1024;  // For each block.
constexpr int kUsualTotalsBytes = 36 << 10;

bool must_finish_in_registers(const TiledProblem& problem) {
  return problem.form.columns_are_neighbours || problem.pieces == 2 || problem.form.coded;
}

std::string name_of(const TiledProblem& problem, const TiledSchedule& schedule) {
  const auto loading = [](Loading how) {
    return std::array{"staged", "copied", "computed", "mapped"}[static_cast<int>(how)];
  };
  const TiledForm& form = problem.form;
  std::string name =
      fmt::format("tiled {} {}x{}x{} chunks={} stages={} blocks={} {}/{}",
                  schedule.is_specialised ? "specialised"
                  : schedule.is_hopper    ? "lockstep"
                                          : "mma",
                  schedule.warpgroups, 64 * schedule.row_tiles, schedule.columns, schedule.chunks,
                  schedule.stages, schedule.resident_blocks, loading(schedule.left), loading(schedule.right));
  if (schedule.box.size() + schedule.halo_dimensions != 1) {
    name += fmt::format(" {}={} halos={}", schedule.in_patches ? "patches" : "box",
                        join(schedule.box, "x", [](int size) { return std::to_string(size); }),
                        schedule.halo_dimensions);
  }
  if (schedule.parts > 1) name += fmt::format(" parts={}", schedule.parts);
  if (schedule.piece_columns == 0 && !must_finish_in_registers(problem)) name += " direct";
  if (form.arithmetic == Arithmetic::kScaled) name += " scaled";
  if (problem.pieces == 2 && !problem.measures) name += " tf32 halves";
  return name;
}

// Goes through the knobs one after another, and keeps the best schedule of each family.
class TiledSearch {
 public:
  struct Found {
    double time;
    TiledSchedule schedule;
    const TiledProblem* problem;
  };

  TiledSearch(const TiledProblem& problem, int halo_dimensions, const Target& target)
      : problem_(problem),
        target_(target),
        spare_bytes_(target.spares_memory ? 0 : problem.group.spare_bytes.value_or(INT64_MAX)) {
    schedule_.is_hopper = target.capability == 90;
    schedule_.halo_dimensions = halo_dimensions;
  }

  std::vector<Found> run() {
    for (const auto& [warpgroups, row_tiles] :
         {std::pair{1, 1}, {2, 1}, {1, 2}, {3, 1}, {2, 2}, {1, 4}, {2, 4}}) {
      schedule_.warpgroups = warpgroups;
      schedule_.row_tiles = row_tiles;
      for (const bool in_patches : {false, true}) {
        schedule_.in_patches = in_patches;
        schedule_.box = best_box(problem_, schedule_.rows(), in_patches);
        if (!schedule_.box.empty()) choose_columns();
      }
    }
    std::vector<Found> found;
    for (const auto& [family, best] : best_) found.push_back(best);
    return found;
  }

 private:
  void choose_columns() {
    std::set<int> widths;
    for (const int widest : {256, 192, 128, 64, 32, 16}) {
      const int64_t least = ceil_divide(problem_.columns, ceil_divide(problem_.columns, widest));
      // wgmma is given fewer widths for a left operand in registers.
      widths.insert(*std::ranges::lower_bound(kInstructionColumns,
                                              problem_.form.coded ? ceil_divide(least, 32) * 32 : least));
    }
    for (const int columns : widths) {
      schedule_.columns = columns;
      const bool holds_cells = columns % problem_.cell_columns == 0 ||
                               (problem_.cell_columns == problem_.columns && columns >= problem_.columns);
      if (holds_cells && sum_registers(problem_, schedule_) <= 192) choose_loadings();
    }
  }

  // Staged weights may not take much more room than they did, or their bytes would be the cost.
  std::vector<Loading> loadings_for(const FactorTraits& traits, Expr lines, bool is_windowed) const {
    const int64_t staged_bytes = max_elements({lines, problem_.form.count(&TiledDimension::batches)}) *
                                 problem_.deepest * problem_.pieces * 16 / problem_.lanes;
    if (traits.is_fixed && !is_windowed) return {Loading::kStaged};
    if (traits.can_be_copied) return {Loading::kCopied};
    if (staged_bytes >= spare_bytes_) return {Loading::kComputed};
    // Windows that overlap would be stored as an im2col.
    const double most_bytes = !is_windowed                     ? 5 * traits.bytes
                              : schedule_.halo_dimensions == 0 ? 1.1 * traits.bytes
                                                               : 0;
    if (static_cast<double>(staged_bytes * (is_windowed ? problem_.variants : 1)) > most_bytes)
      return {Loading::kComputed};
    return {Loading::kStaged, Loading::kComputed};
  }

  // The other operand must be staged. Columns that are stored from registers are loaded out of order.
  bool map_an_operand() {
    if (!schedule_.is_hopper || problem_.row_groups.size() > 1 || schedule_.halo_dimensions > 0) return false;
    if (schedule_.left == Loading::kCopied && schedule_.right == Loading::kStaged && problem_.left.pitch &&
        schedule_.rows() <= kMostRowsOfPanel)
      schedule_.left = Loading::kMapped;
    if (schedule_.right == Loading::kCopied && schedule_.left == Loading::kStaged && problem_.right.pitch &&
        !problem_.form.columns_are_neighbours)
      schedule_.right = Loading::kMapped;
    return schedule_.maps();
  }

  void choose_loadings() {
    const TiledForm& form = problem_.form;
    for (const Loading left : form.coded ? std::vector{Loading::kStaged}
                                         : loadings_for(problem_.left, form.count(&TiledDimension::rows),
                                                        form.reduced.size() > 1)) {
      for (const Loading right : loadings_for(problem_.right, form.count(&TiledDimension::columns), false)) {
        schedule_.left = left;
        schedule_.right = right;
        choose_depth();
        if (map_an_operand()) choose_depth();
      }
    }
  }

  int64_t most_parts() const {
    if (problem_.group.epilogue || problem_.group.summary) return 1;
    const bool stages_left = schedule_.left == Loading::kStaged && !problem_.left.is_fixed;
    const int64_t left_over = spare_bytes_ - (stages_left ? static_cast<int64_t>(problem_.left.bytes) : 0);
    return std::max<int64_t>(1, left_over / (4 * problem_.group.sweeps.rows->range.high));
  }

  void choose_depth() {
    const int64_t all_chunks = ceil_divide(problem_.deepest, problem_.lanes);
    std::set<int64_t> depths;
    for (const int64_t chunks : {2, 4, 8, 16})
      depths.insert(ceil_divide(all_chunks, 2 * ceil_divide(all_chunks, chunks)) * 2);
    if (all_chunks > 4 && (schedule_.left == Loading::kCopied || schedule_.right == Loading::kCopied))
      depths.insert(OperandLayout::kChunksInPanel);
    if (all_chunks < 8 && schedule_.halo_dimensions > 0) depths.insert(all_chunks);
    if (schedule_.maps() || problem_.form.coded)
      depths = {OperandLayout::kChunksInPanel, 2 * OperandLayout::kChunksInPanel};
    for (const int64_t chunks : depths) {
      schedule_.chunks = static_cast<int>(chunks);
      schedule_.parts = 1;
      const int64_t stages = ceil_divide(all_chunks, chunks);
      const int64_t tiles = tile_count(problem_, schedule_);
      const auto parts_for = [&](int blocks) { return std::clamp<int64_t>(blocks / tiles, 1, most_parts()); };
      for (const int64_t parts :
           std::set<int64_t>{1, parts_for(target_.processors), parts_for(2 * target_.processors)}) {
        if (parts > 1 && 2 * parts > stages) continue;
        schedule_.parts = static_cast<int>(ceil_divide(stages, ceil_divide(stages, parts)));
        const TiledLayout layout(problem_, schedule_);
        if (layout.steps.size() * schedule_.row_tiles > kMostSteps) continue;
        const bool must = must_finish_in_registers(problem_);
        if (!must) choose_pipeline(layout, ceil_divide(stages, parts), false);
        if (must || (!problem_.group.epilogue && warps_store_whole_sectors(problem_, schedule_)))
          choose_pipeline(layout, ceil_divide(stages, parts), true);
      }
    }
  }

  // The widest piece that fits the room, or else the narrowest that holds whole cells.
  int piece_columns(const TiledLayout& layout, int room) const {
    int chosen = schedule_.columns;
    for (int piece = schedule_.columns; piece >= 8 && 4 * chosen * layout.totals_pitch > room; piece -= 8) {
      if (schedule_.columns % piece == 0 && piece % problem_.cell_columns == 0) chosen = piece;
    }
    return chosen;
  }

  void choose_pipeline(const TiledLayout& layout, int64_t stages, bool finishes_in_registers) {
    const int sums = sum_registers(problem_, schedule_);
    const bool computes = schedule_.left == Loading::kComputed || schedule_.right == Loading::kComputed;
    const auto room_of = [&](int blocks) {
      return (target_.max_shared_bytes + kReservedSharedBytes) / blocks - kReservedSharedBytes -
             16 * kMostStages;
    };
    schedule_.is_specialised = false;
    const int registers = (sums + (computes ? 64 : 36) + 7) / 8 * 8;
    const int most_blocks = std::min(8, kRegistersOfProcessor / (128 * schedule_.warpgroups * registers));
    for (int blocks = most_blocks; blocks > 0 && blocks + 3 > most_blocks && registers <= 248; --blocks) {
      schedule_.resident_blocks = blocks;
      schedule_.stages =
          static_cast<int>(std::min<int64_t>({stages, room_of(blocks) / layout.stage_bytes(), 4}));
      schedule_.piece_columns = finishes_in_registers ? 0 : piece_columns(layout, room_of(blocks));
      if (schedule_.stages >= std::min<int64_t>(stages, 2) && !schedule_.maps())
        consider(layout, room_of(blocks));
    }

    schedule_.is_specialised = true;
    for (const int blocks : {1, 2}) {
      schedule_.resident_blocks = blocks;
      const int evenly = even_registers(schedule_);
      // Some versions of the assembler want one instruction to fit before any registers have changed hands.
      const int spare = std::min(evenly * (schedule_.warpgroups + 1) - loader_registers(schedule_) -
                                     schedule_.warpgroups * (sums + 32),
                                 evenly - schedule_.columns / 2 - 32);
      schedule_.piece_columns = finishes_in_registers ? 0 : piece_columns(layout, kUsualTotalsBytes / blocks);
      schedule_.stages =
          std::min(kMostStages, (room_of(blocks) - 4 * schedule_.piece_columns * layout.totals_pitch) /
                                    layout.stage_bytes());
      if (!schedule_.is_hopper || spare < 0 || schedule_.stages < (stages > 1 ? 3 : 2)) continue;
      // Shared memory that is left over lets the next kernel start early.
      const int64_t turns = ceil_divide(tile_count(problem_, schedule_), target_.processors * blocks);
      schedule_.stages = static_cast<int>(std::clamp<int64_t>(stages * turns, 2, schedule_.stages));
      consider(layout, room_of(blocks));
    }
  }

  void consider(const TiledLayout& layout, int room) {
    if (layout.barriers_offset(schedule_) > room) return;
    const double time = estimated_time(problem_, schedule_, layout, target_);
    const std::array family = {int{schedule_.is_specialised},
                               schedule_.warpgroups,
                               schedule_.row_tiles,
                               schedule_.columns,
                               int{schedule_.in_patches},
                               static_cast<int>(schedule_.left),
                               static_cast<int>(schedule_.right),
                               int{schedule_.parts > 1},
                               int{schedule_.piece_columns > 0},
                               int{schedule_.left == Loading::kComputed && schedule_.resident_blocks > 1}};
    Found& best = best_.try_emplace(family, time, schedule_, &problem_).first->second;
    if (time < best.time) best = {time, schedule_, &problem_};
  }

  const TiledProblem& problem_;
  const Target& target_;
  const int64_t spare_bytes_;
  TiledSchedule schedule_;
  std::map<std::array<int, 10>, Found> best_;
};

// The best schedule of each family, for each number of halos. They refer to the problems that this adds.
std::vector<TiledSearch::Found> schedules_for(const Group& group, const Target& target,
                                              std::deque<TiledProblem>& problems) {
  const TiledForm& form = *group.tiled;
  const auto windows =
      std::ranges::count_if(form.dimensions, [](const auto& each) { return each.window.has_value(); });
  // A split operand has a scale for each row, so its rows cannot be shared between taps.
  const bool has_taps =
      element_count(form.reduced) != form.reduced[0] && form.arithmetic != Arithmetic::kSplit;
  std::vector<TiledSearch::Found> found;
  for (int halos = 0; halos <= (has_taps ? windows : 0); ++halos) {
    const TiledProblem& problem = problems.emplace_back(group, halos);
    if (problem.holds_cells)
      found = concatenated(std::move(found), TiledSearch(problem, halos, target).run());
  }
  return found;
}

// The best that is a single launch of few blocks, and so costs next to nothing when it is not needed.
std::optional<TiledSearch::Found> fallback_among(std::vector<TiledSearch::Found> found) {
  std::erase_if(found, [](const TiledSearch::Found& each) {
    const TiledSchedule& schedule = each.schedule;
    return !schedule.is_specialised || schedule.parts > 1 ||
           (schedule.left == Loading::kStaged && !each.problem->left.is_fixed) ||
           (schedule.right == Loading::kStaged && !each.problem->right.is_fixed);
  });
  if (found.empty()) return std::nullopt;
  return std::ranges::min(found, {}, &TiledSearch::Found::time);
}

}  // namespace

std::vector<std::pair<double, Candidate>> tiled_candidates(const Group& exact, const Target& target) {
  const Group group = with_rough_epilogue(exact);
  std::deque<TiledProblem> problems;
  std::vector<TiledSearch::Found> found = schedules_for(group, target, problems);
  // Float16 is twice as fast as TF32 at the same digits, but needs scales. Either may stand for the other.
  Group other = group;
  const bool is_split = group.tiled->arithmetic == Arithmetic::kSplit;
  other.tiled->arithmetic = is_split ? Arithmetic::kSplit : Arithmetic::kScaled;
  other.tiled->operand_type = is_split ? DType::kF32 : DType::kF16;
  const auto fallback = group.tiled->arithmetic == Arithmetic::kTf32 ? fallback_among(found) : std::nullopt;
  if (fallback || is_split) found = concatenated(std::move(found), schedules_for(other, target, problems));

  // The estimates are rough, so each choice makes others like it less wanted. The last place goes to an
  // arithmetic that has none yet.
  std::vector<std::pair<double, Candidate>> candidates;
  std::set<const Group*> tried;
  while (!found.empty() && candidates.size() < kMostTiledCandidates) {
    const bool is_last = candidates.size() + 1 == kMostTiledCandidates;
    const auto best = std::ranges::min_element(found, {}, [&](const TiledSearch::Found& each) {
      return std::pair(is_last && tried.contains(&each.problem->group), each.time);
    });
    tried.insert(&best->problem->group);
    const auto [time, schedule, problem] = *best;
    found.erase(best);
    const bool is_scaled = problem->form.arithmetic == Arithmetic::kScaled;
    candidates.emplace_back(
        time, is_scaled ? scaled_candidate(*problem, schedule, *fallback->problem, fallback->schedule, target)
                        : tiled_candidate(*problem, schedule, target));
    candidates.back().second.name = name_of(*problem, schedule);
    for (auto& [rival_time, rival, rival_problem] : found) {
      const bool is_alike = rival.is_specialised == schedule.is_specialised && rival_problem == problem &&
                            rival.left == schedule.left &&
                            (rival.piece_columns == 0) == (schedule.piece_columns == 0);
      rival_time *= is_alike ? 1.07 : 1;
    }
  }
  return candidates;
}

}  // namespace fusewright
