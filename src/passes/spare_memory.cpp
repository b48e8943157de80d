#include "passes/spare_memory.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace fusewright {
namespace {

// Rows' scales and the like are let pass, since every way of splitting an operand needs them.
constexpr int64_t kPeakPerOverlookedByte = 1000;

// The bytes of the graph's own values, while each region runs.
std::vector<int64_t> held_bytes(const Graph& graph, const std::vector<Region>& regions) {
  const std::vector<bool> is_fixed = fixed_values(graph);
  std::map<ValueId, std::pair<size_t, size_t>> lifetimes;
  for (size_t step = 0; step < regions.size(); ++step) {
    for (const ValueId value : values_of(regions[step]))
      lifetimes.try_emplace(graph.owner_of(value), step, step).first->second.second = step;
  }
  for (const GraphOutput& output : graph.outputs) {
    if (const auto found = lifetimes.find(graph.owner_of(output.value)); found != lifetimes.end())
      found->second.second = regions.size();
  }
  std::vector<int64_t> change(regions.size() + 2);
  for (const auto& [value, steps] : lifetimes) {
    const ValueKind kind = graph.values[value].kind;
    if (is_fixed[value] || kind == ValueKind::kInput || kind == ValueKind::kState) continue;
    change[steps.first] += graph.max_bytes(value);
    change[steps.second + 1] -= graph.max_bytes(value);
  }
  std::partial_sum(change.begin(), change.end(), change.begin());
  return change;
}

bool is_layer(const Region& region) {
  const Group* group = std::get_if<Group>(&region.work);
  return group != nullptr && group->tiled && !region.prepares_weights &&
         std::ranges::any_of(group->slots, &Slot::is_fixed);
}

}  // namespace

void share_out_spare_memory(const Graph& graph, std::vector<Region>& regions, int64_t peak_bytes) {
  const std::vector<int64_t> held = held_bytes(graph, regions);
  // Scratch below a peak that is reached anyway is free.
  const int64_t peak = std::max(peak_bytes, std::ranges::max(held));
  const bool is_network = std::ranges::count_if(regions, is_layer) > 1;
  std::map<std::string, std::vector<size_t>> kinds;
  for (size_t step = 0; step < regions.size(); ++step) {
    if (!is_layer(regions[step])) continue;
    const Group& group = std::get<Group>(regions[step].work);
    if (is_network || group.tiled->reduced.size() > 1) kinds[to_string(group, false)].push_back(step);
  }
  for (const auto& [text, steps] : kinds) {
    const int64_t most_held = held[std::ranges::max(steps, {}, [&](size_t step) { return held[step]; })];
    for (const size_t step : steps)
      std::get<Group>(regions[step].work).spare_bytes = peak + peak / kPeakPerOverlookedByte - most_held;
  }
}

}  // namespace fusewright
