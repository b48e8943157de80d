#include "runtime/arena.h"

#include <algorithm>

namespace fusewright {
namespace {

constexpr int64_t kArenaAlignment = 256;

// A size need not grow with its symbols, as 512 - n does not.
std::pair<int64_t, int64_t> bounds_of(const Size& size, const Plan& plan) {
  if (size.kind == Size::Kind::kConstant) return {size.value, size.value};
  if (size.kind == Size::Kind::kSymbol) return {plan.symbols[size.value].low, plan.symbols[size.value].high};
  const auto [a_low, a_high] = bounds_of(size.operands[0], plan);
  auto [b_low, b_high] = bounds_of(size.operands[1], plan);
  if (size.kind == Size::Kind::kModulo) return {0, b_high};
  if (size.kind == Size::Kind::kFloorDivide) b_low = std::max<int64_t>(b_low, 1);
  const auto corner = [&](int64_t a, int64_t b) {
    return Size{size.kind, 0, {{.value = a}, {.value = b}}}.evaluate({});
  };
  return std::minmax(
      {corner(a_low, b_low), corner(a_low, b_high), corner(a_high, b_low), corner(a_high, b_high)});
}

struct Lifetime {
  int buffer = 0;
  size_t first_step = 0;
  size_t last_step = 0;
  int64_t bytes = 0;
  int64_t offset = 0;

  bool meets(const Lifetime& other) const {
    return first_step <= other.last_step && other.first_step <= last_step;
  }
};

}  // namespace

int64_t largest_value(const Size& size, const Plan& plan) {
  return std::max<int64_t>(bounds_of(size, plan).second, 0);
}

int64_t largest_bytes(const Buffer& buffer, const Plan& plan) {
  int64_t bytes = size_of(buffer.dtype);
  for (const Size& extent : buffer.shape) bytes *= largest_value(extent, plan);
  return bytes;
}

std::map<int, Allocation> allocations_of(const Plan& plan, std::span<const Step> steps) {
  std::map<int, Allocation> all;
  for (size_t step = 0; step < steps.size(); ++step) {
    for (const int buffer : steps[step].buffers) {
      const BufferRole role = plan.buffers[buffer].role;
      if (role != BufferRole::kTemporary && role != BufferRole::kOutput) continue;
      const Allocation made{step, step, largest_bytes(plan.buffers[buffer], plan)};
      all.try_emplace(buffer, made).first->second.last = role == BufferRole::kOutput ? steps.size() : step;
    }
  }
  return all;
}

int64_t peak_bytes(const Plan& plan, std::span<const Step> steps) {
  std::vector<int64_t> change(steps.size() + 2);
  for (const auto& [buffer, allocation] : allocations_of(plan, steps)) {
    change[allocation.first] += allocation.bytes;
    change[allocation.last + 1] -= allocation.bytes;
  }
  int64_t held = 0, peak = 0;
  for (const int64_t bytes : change) peak = std::max(peak, held += bytes);
  return peak;
}

Arena arena_for(const Plan& plan) {
  std::set<int> temporaries;
  for (int buffer = 0; buffer < std::ssize(plan.buffers); ++buffer) {
    if (plan.buffers[buffer].role == BufferRole::kTemporary) temporaries.insert(buffer);
  }
  return arena_for(plan, plan.run, temporaries);
}

Arena arena_for(const Plan& plan, std::span<const Step> steps, const std::set<int>& buffers) {
  std::map<int, Lifetime> by_buffer;
  for (size_t step = 0; step < steps.size(); ++step) {
    for (const int buffer : steps[step].buffers) {
      if (!buffers.contains(buffer)) continue;
      const int64_t bytes =
          (largest_bytes(plan.buffers[buffer], plan) / kArenaAlignment + 1) * kArenaAlignment;
      by_buffer.try_emplace(buffer, Lifetime{buffer, step, step, bytes}).first->second.last_step = step;
    }
  }
  std::vector<Lifetime> waiting;
  for (const auto& [buffer, lifetime] : by_buffer) waiting.push_back(lifetime);
  std::ranges::stable_sort(waiting, std::greater(), &Lifetime::bytes);

  // The largest go first, each into the lowest gap that it fits.
  Arena arena;
  std::vector<Lifetime> placed;  // By offset.
  for (Lifetime& next : waiting) {
    for (const Lifetime& other : placed) {
      if (!next.meets(other)) continue;
      if (next.offset + next.bytes <= other.offset) break;
      next.offset = std::max(next.offset, other.offset + other.bytes);
    }
    placed.insert(std::ranges::upper_bound(placed, next.offset, {}, &Lifetime::offset), next);
    arena.offsets[next.buffer] = next.offset;
    arena.bytes = std::max(arena.bytes, next.offset + next.bytes);
  }
  for (auto upper = placed.begin(); upper != placed.end(); ++upper) {
    std::vector<int>& beneath = arena.beneath[upper->buffer];
    for (const Lifetime& lower : std::span(placed.begin(), upper)) {
      if (lower.meets(*upper)) beneath.push_back(lower.buffer);
    }
  }
  return arena;
}

}  // namespace fusewright
