#include "import/onnx/context.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/evaluate.h"

namespace fusewright::onnx {
namespace {

constexpr int64_t kLargestConstant = 64;
constexpr int64_t kLargestLiteral = 8;

}  // namespace

ValueId Context::add_constant(const std::string& name, Array array) {
  const ValueKind kind = array.count() > kLargestConstant ? ValueKind::kWeight : ValueKind::kConstant;
  return builder.add_source(
      {name, kind, array.dtype, {array.shape.begin(), array.shape.end()}, {}, std::move(array.bytes)});
}

ValueId Context::typed(ValueId value, int64_t type) {
  if (narrow_bits(type)) narrow_types[value] = type;
  return value;
}

Expr Context::add_symbol(const std::string& name, Interval range, int64_t example) {
  model.graph.symbols.push_back({name, range});
  model.example_sizes.push_back(std::clamp(example, range.low, range.high));
  return symbol(std::ssize(model.graph.symbols) - 1, range);
}

std::vector<Expr> Context::known_elements(ValueId value) {
  std::map<ValueId, const Array*> used;
  const auto found = folder_.elements(value, 100'000, [&](ValueId input) -> const std::string* {
    if (options.samples.empty() || max_elements(builder.shape(input)) > kLargestConstant) return nullptr;
    const Array& sample = options.samples[0].at(model.graph.values[input].name);
    if (element_count(builder.shape(input)) != sample.count()) return nullptr;
    return &(used[input] = &sample)->bytes;
  });
  for (const auto& [input, sample] : used) {
    if (!held_inputs_.insert(input).second) continue;
    const std::string name = model.graph.values[input].name;
    const ValueId held = add_constant(name + ".sample", *sample);
    check(
        builder.shape(input),
        [&, input = input](const Index& index) {
          return equal(builder.at(input, index), builder.at(held, index));
        },
        fmt::format("the input '{}' decides a shape, so it must have the value that it was compiled with",
                    name));
  }
  if (!found) throw Unsupported("an operand that decides its result's shape depends on the data");
  return *found;
}

ValueId Context::folded(ValueId value) {
  const Shape shape = builder.shape(value);
  const DType dtype = builder.dtype(value);
  if (!builder.is_fixed(value) || narrow_types.contains(value) ||
      max_elements(shape) > (is_float(dtype) ? 1 : kLargestLiteral))
    return value;
  const auto elements = folder_.elements(value, 500);
  return elements ? literal(builder, shape, dtype, *elements) : value;
}

void Context::check(const Shape& shape, const ElementFunction& condition, const std::string& message) {
  if (max_elements(shape) == 0 || condition(axes_over(shape)).is_constant(1)) return;
  const ValueId verdict = builder.reduce(
      {}, {element_count(shape)}, simple_monoid(Op::kAnd, DType::kBool),
      [&](const Index&, const Index& step) { return std::vector{condition(unflatten(step[0], shape))}; })[0];
  const auto known = builder.is_fixed(verdict) ? folder_.elements(verdict, 2000) : std::nullopt;
  if (known && known->front().is_constant(1)) return;
  verdicts_.push_back(verdict);
  model.checks.push_back(message);
}

Expr Context::counted(Expr count, int64_t bound, int64_t example, const std::string& overflow) {
  const int number = static_cast<int>(model.graph.symbols.size());
  // The second element keeps two equal counts from being merged.
  const ValueId value = literal(builder, {2}, DType::kI64, {count, integer(number, DType::kI64)});
  model.counts.push_back({number, static_cast<int>(model.graph.outputs.size()), overflow});
  model.graph.outputs.push_back({value, {2}});
  return add_symbol(fmt::format("count{}", model.counts.size()), {0, std::max<int64_t>(bound, 1)}, example);
}

int64_t Context::example_of(Expr size) const {
  Evaluator evaluator({&size, 1});
  evaluator.run([&](Expr leaf, auto) { return Scalar{.integer = model.example_sizes.at(leaf->payload)}; });
  return evaluator[size].integer;
}

ImportedModel Context::finish() {
  if (!verdicts_.empty()) {
    builder.begin("checks", {.op = "check"});
    std::vector<Expr> verdicts;
    for (const ValueId verdict : verdicts_) verdicts.push_back(builder.at(verdict, {}));
    const Shape shape = {std::ssize(verdicts)};
    model.checks_output = static_cast<int>(model.graph.outputs.size());
    model.graph.outputs.push_back({literal(builder, shape, DType::kBool, verdicts), shape});
  }
  return std::move(model);
}

}  // namespace fusewright::onnx
