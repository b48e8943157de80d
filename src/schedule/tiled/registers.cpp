#include "schedule/tiled/registers.h"

#include <algorithm>

namespace fusewright {

int loader_registers(const TiledSchedule& schedule) {
  const auto either_is = [&](Loading how) { return schedule.left == how || schedule.right == how; };
  return either_is(Loading::kComputed) ? 88 : either_is(Loading::kCopied) ? 56 : 32;
}

int sum_registers(const TiledProblem& problem, const TiledSchedule& schedule) {
  const int spare_tiles = !problem.adds_apart ? 0 : schedule.is_hopper ? 1 : schedule.row_tiles;
  const int fragments = problem.form.coded ? 32 * schedule.row_tiles : 0;
  return (schedule.row_tiles + spare_tiles) * problem.column_tiles * schedule.columns / 2 + fragments;
}

int multiplier_registers(const TiledSchedule& schedule) {
  const int groups = schedule.warpgroups + 1;
  return std::min(
      (even_registers(schedule) * groups - loader_registers(schedule)) / schedule.warpgroups / 8 * 8, 248);
}

int even_registers(const TiledSchedule& schedule) {
  return std::min(
      kRegistersOfProcessor / (128 * (schedule.warpgroups + 1) * schedule.resident_blocks) / 8 * 8, 248);
}

int values_in_flight(const TiledProblem& problem, const TiledSchedule& schedule) {
  const int registers = schedule.is_specialised
                            ? loader_registers(schedule)
                            : kRegistersOfProcessor / (128 * schedule.warpgroups * schedule.resident_blocks) -
                                  sum_registers(problem, schedule);
  const int for_fragments = schedule.is_hopper ? 0 : 4 * schedule.row_tiles + 4;
  return std::clamp(std::min(registers, 250 - sum_registers(problem, schedule)) - for_fragments - 24, 16, 64);
}

}  // namespace fusewright
