#include "passes/value_sets.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/arithmetic.h"
#include "ir/rewrite.h"

namespace fusewright {
namespace {

constexpr size_t kMostValues = 256;
constexpr size_t kMostCombinations = 4096;
constexpr size_t kLargestEnumeratedExpression = 200;

std::optional<ValueSets::Set> values_in_range(Expr expr) {
  const Interval range = expr->range;
  if (is_float(expr->dtype) || !range.within(Interval::of(DType::kI32)) ||
      range.high - range.low >= int64_t{kMostValues})
    return std::nullopt;
  ValueSets::Set values;
  for (int64_t value = range.low; value <= range.high; ++value) values.insert(static_cast<double>(value));
  return values;
}

// A double holds these exactly, and orders them.
bool insert_if_plain(ValueSets::Set& values, Expr value) {
  if (!value.is(Op::kConstant) || !(std::abs(value.as_double()) < 0x1p53)) return false;
  values.insert(value.as_double());
  return values.size() <= kMostValues;
}

}  // namespace

std::optional<ValueSets::Set> ValueSets::of(Expr expr) {
  if (!known_.contains(expr)) {
    const std::optional<Set> by_range = values_in_range(expr);
    const std::optional<Set> computed = by_range && by_range->size() <= 16 ? std::nullopt : compute(expr);
    known_[expr] = computed && (!by_range || computed->size() < by_range->size()) ? computed : by_range;
  }
  return known_[expr];
}

std::optional<ValueSets::Set> ValueSets::compute(Expr expr) {
  if (Set values; insert_if_plain(values, expr)) return values;
  if (!expr->reads_memory || expr.is(Op::kLoad)) return std::nullopt;
  if (expr.is(Op::kSelect) && !expr[0]->reads_memory) {
    std::optional<Set> values = of(expr[1]);
    std::optional<Set> others = of(expr[2]);
    if (!values || !others) return std::nullopt;
    values->merge(*others);
    return values->size() <= kMostValues ? values : std::nullopt;
  }
  const std::optional<Set> values = through_one_input(expr);
  return values ? values : through_each_input(expr);
}

std::optional<ValueSets::Set> ValueSets::through_one_input(Expr expr) {
  const std::vector<Expr> parts = post_order(expr);
  if (parts.size() > kLargestEnumeratedExpression) return std::nullopt;
  for (const Expr part : parts) {
    const std::optional<Set> inputs = part != expr && part->reads_memory ? of(part) : std::nullopt;
    Set values;
    const auto decides = [&](double input) {
      return insert_if_plain(values, substitute(expr, part, real(input, part->dtype)));
    };
    if (inputs && std::all_of(inputs->begin(), inputs->end(), decides)) return values;
  }
  return std::nullopt;
}

std::optional<ValueSets::Set> ValueSets::through_each_input(Expr expr) {
  std::vector<std::vector<Expr>> combinations = {{}};
  for (const Expr operand : expr->operands) {
    const std::optional<Set> inputs = of(operand);
    if (!inputs || inputs->size() * combinations.size() > kMostCombinations) return std::nullopt;
    std::vector<std::vector<Expr>> longer;
    for (const std::vector<Expr>& combination : combinations) {
      for (const double input : *inputs)
        longer.emplace_back(combination).push_back(real(input, operand->dtype));
    }
    combinations = std::move(longer);
  }
  Set values;
  for (std::vector<Expr>& combination : combinations) {
    if (!insert_if_plain(values, rebuild(expr, std::move(combination)))) return std::nullopt;
  }
  return values;
}

int64_t constant_run_length(Expr expr, Expr axis) {
  // The axis reaches the result only through these, so they are all that must be enumerated.
  const auto is_function_of_axis = [&](Expr part) {
    return part->axes == axis->axes && !part->reads_memory && !part->has_symbol;
  };
  std::vector<Expr> carriers;
  if (is_function_of_axis(expr)) carriers.push_back(expr);
  for (const Expr part : post_order(expr)) {
    if (!is_function_of_axis(part))
      std::ranges::copy_if(inputs_of(part), std::back_inserter(carriers), is_function_of_axis);
  }
  Evaluator evaluator(carriers);
  std::vector<Scalar> previous(carriers.size());
  int64_t run = 0;
  for (int64_t position = 0; position <= axis->range.high && run != 1 && !carriers.empty(); ++position) {
    evaluator.run([&](Expr, auto) { return Scalar{.integer = position}; });
    for (size_t each = 0; each < carriers.size(); ++each) {
      const Scalar value = evaluator[carriers[each]];
      if (value.integer != previous[each].integer || value.real != previous[each].real)
        run = std::gcd(run, position);
      previous[each] = value;
    }
  }
  return run == 0 ? axis->range.high + 1 : run;
}

}  // namespace fusewright
