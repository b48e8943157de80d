#include "tune/bench.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "emit/plan_builder.h"
#include "ir/evaluate.h"
#include "ir/rewrite.h"
#include "passes/attention.h"
#include "schedule/candidates.h"
#include "tune/triton_compiler.h"

namespace fusewright {
namespace {

// A prime, so that a pattern repeated to fill a large buffer lines up with none of its rows.
constexpr int64_t kPatternLength = 262'147;

// Logarithms and roots of negative numbers would fill the results with NaN, which proves nothing.
bool has_restricted_domain(Expr expr) {
  const std::string_view name = expr.is(Op::kMath) ? math_functions()[expr->payload].name : "";
  return expr.is(Op::kPow) || name.starts_with("log") || name.ends_with("sqrt");
}

void fill_by_repeating(Device& device, void* memory, const std::string& pattern, size_t bytes) {
  device.copy(memory, pattern.data(), std::min(pattern.size(), bytes));
  for (size_t filled = pattern.size(); filled < bytes; filled *= 2) {
    device.copy(static_cast<char*>(memory) + filled, memory, std::min(filled, bytes - filled));
  }
}

std::string random_pattern(DType dtype, int64_t count, Interval range, bool positive,
                           std::mt19937_64& random) {
  // Integers of the widest kind are mostly subscripts.
  range = {std::max(range.low, Interval::of(dtype).low), std::min(range.high, Interval::of(dtype).high)};
  if (range == Interval{}) range = {0, 1023};
  std::string pattern(std::min(count, kPatternLength) * size_of(dtype), '\0');
  std::uniform_real_distribution<double> reals(positive ? 0.1 : -2.0, 2.0);
  std::uniform_int_distribution<int64_t> integers(range.low, range.high);
  for (int64_t index = 0; index < std::min(count, kPatternLength); ++index) {
    is_float(dtype) ? write_double(dtype, pattern.data(), index, reals(random))
                    : write_integer(dtype, pattern.data(), index, integers(random));
  }
  return pattern;
}

}  // namespace

Reference reference_for(const Group& group, const std::string& architecture,
                        const std::vector<SizeSymbol>& symbols, const std::vector<int64_t>& sizes) {
  const Target kind{.is_gpu = architecture != "cpu"};
  Reference reference{
      .plain = plan_for_candidate(plain_candidate(with_rounded_factors(group), kind), architecture, symbols),
      .exact = plan_for_candidate(plain_candidate(in_float64(group), kind), architecture, symbols),
      .wants_positive_inputs =
          std::ranges::any_of(post_order(group.sweeps.expressions()), has_restricted_domain),
      .symbols = sizes};
  for (const Slot& slot : group.slots) {
    if (slot.value >= 0) reference.ranges.push_back(slot.range);
  }
  // Tensor cores cut off digits as they add. That is far below the operands' own precision, which these lack.
  const auto is_narrow = [](const auto& form) {
    return form && form->arithmetic == Arithmetic::kNarrow && is_float(form->operand_type);
  };
  if (is_narrow(group.tiled) || is_narrow(group.matrix)) reference.allowance = epsilon_of(DType::kF16) / 16;
  if (is_narrow(group.tiled) && size_of(group.tiled->operand_type) == 1) reference.allowance *= 16;
  // The plain schedule does not round an attention's weights.
  if (group.attention && !attention_of(group).is_split())
    reference.allowance = epsilon_of(attention_of(group).values->stored) / 2;
  return reference;
}

Bench::Bench(Device& device, const Comparer& comparer, PlanCompiler compile, const Reference& reference)
    : device_(device),
      comparer_(comparer),
      compile_(std::move(compile)),
      symbols_(reference.symbols),
      allowance_(reference.allowance) {
  symbols_.insert(symbols_.end(), TritonCompiler::kHiddenArguments, 0);  // Other kernels never look at them.
  std::mt19937_64 random(1);
  for (size_t slot = 0; slot < reference.ranges.size(); ++slot) {
    const Buffer& buffer = reference.plain.buffers[slot];
    const size_t bytes = buffer.count(symbols_) * size_of(buffer.dtype);
    inputs_.push_back(buffer.role == BufferRole::kInput ? device.allocate(bytes) : nullptr);
    if (!inputs_.back()) continue;
    const std::string pattern = random_pattern(buffer.dtype, buffer.count(symbols_), reference.ranges[slot],
                                               reference.wants_positive_inputs, random);
    fill_by_repeating(device, inputs_.back().get(), pattern, bytes);
  }
  plain_ = run_once(reference.plain);
  exact_ = run_once(reference.exact);
}

std::unique_ptr<Executor> Bench::run_once(const Plan& plan) {
  auto executor = std::make_unique<Executor>(device_, plan, compile_(plan), inputs_, symbols_);
  // Fresh memory may still hold an earlier candidate's right answer.
  for (int index = 0; index < std::ssize(plan.buffers); ++index) {
    const Buffer& buffer = plan.buffers[index];
    if (buffer.role == BufferRole::kInput) continue;
    fill_by_repeating(device_, executor->data(index), std::string(1 << 16, '\xff'),
                      buffer.count(symbols_) * size_of(buffer.dtype));
  }
  executor->prepare();
  executor->run();
  device_.synchronize();
  return executor;
}

std::unique_ptr<Executor> Bench::check(const Plan& candidate, std::string& fault) {
  std::unique_ptr<Executor> executor = run_once(candidate);
  fault.clear();
  for (int slot = 0; slot < std::ssize(inputs_) && fault.empty(); ++slot) {
    const Buffer& buffer = candidate.buffers[slot];
    if (buffer.role != BufferRole::kOutput) continue;
    const Comparison found = comparer_.compare({executor->data(slot), plain_->data(slot), exact_->data(slot),
                                                buffer.count(symbols_), buffer.dtype,
                                                exact_->plan().buffers[slot].dtype, allowance_});
    // A sum that cancels exactly, as deviations from a mean do, is all rounding and proves nothing.
    const bool is_noise = is_float(buffer.dtype) && found.eager_error > 1 && std::isfinite(found.error);
    if (!is_noise) fault = found.fault;
  }
  return executor;
}

}  // namespace fusewright
