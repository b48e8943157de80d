#include "import/onnx/operator.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "ir/printer.h"

namespace fusewright::onnx {

void require(bool condition, const char* otherwise) {
  if (!condition) throw Unsupported(otherwise);
}

DType required_dtype(int64_t type) {
  if (dtype_from(type) && !narrow_bits(type)) return *dtype_from(type);
  throw Unsupported(fmt::format("it cannot give {}", type_name(type)));
}

ElementType::ElementType(int64_t type)
    : dtype(narrow_bits(type) ? *dtype_from(type) : required_dtype(type)), number(type) {}

ElementType::ElementType(const Operator& op, size_t input) : dtype(op.dtype(input)) {
  if (op.context.narrow_types.contains(op.input(input))) number = op.context.narrow_types.at(op.input(input));
}

Interval ElementType::range() const {
  const Interval whole = Interval::of(dtype);
  const int unused = 8 - narrow_bits(number).value_or(8);
  return {whole.low >> unused, whole.high >> unused};
}

Operator::Operator(Context& context, const Operation& operation, std::vector<ValueId> inputs, int64_t opset)
    : context(context),
      builder(context.builder),
      opset(opset),
      operation_(operation),
      inputs_(std::move(inputs)) {}

ValueId Operator::input(size_t input) const {
  if (!has(input)) throw Unsupported(fmt::format("its input {} is missing", input));
  require(!context.narrow_types.contains(inputs_[input]) || operation_.type.starts_with("Cast") ||
              operation_.type.ends_with("uantizeLinear"),
          "only casts and quantisation take integers of under 8 bits");
  return inputs_[input];
}

Expr Operator::scalar(size_t input) const {
  require(element_count(shape(input)) == 1, "an operand that must be one number is not");
  return at(input, Index(rank(input), 0));
}

Shape Operator::sizes(size_t input) const {
  Shape found = context.known_elements(this->input(input));
  for (Expr& size : found) size = size_from_integer(size);
  return found;
}

Integers Operator::constants(size_t input) const {
  Integers found;
  std::ranges::transform(sizes(input), std::back_inserter(found), known_size);
  return found;
}

std::vector<double> Operator::reals(size_t input) const {
  std::vector<double> found;
  for (const Expr element : context.known_elements(this->input(input))) {
    require(element.is(Op::kConstant), "a number that must be fixed is dynamic");
    found.push_back(element.as_double());
  }
  return found;
}

std::optional<Integers> Operator::attribute_or_input(const std::string& name, size_t input) {
  if (attribute(name) != nullptr) return integers(name);
  return has(input) ? std::optional(constants(input)) : std::nullopt;
}

const Attribute* Operator::attribute(const std::string& name) {
  used_.insert(name);
  const auto found = operation_.attributes.find(name);
  return found != operation_.attributes.end() ? &found->second : nullptr;
}

int64_t Operator::integer(const std::string& name, std::optional<int64_t> otherwise) {
  const Integers found = integers(name, otherwise ? Integers{*otherwise} : Integers());
  if (found.size() != 1) throw Unsupported(fmt::format("its '{}' must be one integer", name));
  return found[0];
}

double Operator::number(const std::string& name, double otherwise) {
  const Attribute* found = attribute(name);
  if (found != nullptr && found->numbers.size() != 1)
    throw Unsupported(fmt::format("its '{}' must be one float", name));
  return found != nullptr ? found->numbers[0] : otherwise;
}

Integers Operator::integers(const std::string& name, Integers otherwise) {
  Integers values = std::move(otherwise);
  if (const Attribute* found = attribute(name)) values = found->integers;
  for (int64_t& value : values) value = std::clamp(value, -kMostArrayElements, kMostArrayElements);
  return values;
}

std::string Operator::text(const std::string& name, const std::string& otherwise) {
  const Attribute* found = attribute(name);
  return found != nullptr ? join(found->texts, " ") : otherwise;
}

std::string Operator::choice(const std::string& name, const std::string& choices) {
  const std::vector<std::string> words = split(choices, ' ');
  std::string chosen = text(name, words[0]);
  if (std::ranges::count(words, chosen) == 0)
    throw Unsupported(fmt::format("its '{}' is '{}', and must be one of: {}", name, chosen, choices));
  return chosen;
}

int Operator::axis(int64_t otherwise) {
  require(rank() > 0, "its operand has no dimensions");
  return normalised_dimension(integer("axis", otherwise), rank());
}

void Operator::require_all_attributes_used() const {
  for (const auto& [name, unused] : operation_.attributes) {
    if (!used_.contains(name)) throw Unsupported(fmt::format("its attribute '{}' is not supported", name));
  }
}

void Operator::require_equal(Expr a, Expr b) const {
  if (a == b) return;
  if (a.as_integer() || b.as_integer()) {
    throw Unsupported(
        a.as_integer() && b.as_integer()
            ? fmt::format("the sizes {} and {} must be equal", to_string(a), to_string(b))
            : "it fixes a size that is meant to be dynamic; export the model with that size free");
  }
  context.check(
      {}, [&](const Index&) { return equal(a, b); }, place() + " got sizes that do not fit together");
}

void Operator::require_shape(size_t input, const Shape& expected) const {
  require(shape(input).size() == expected.size(), "an operand has the wrong number of dimensions");
  for (size_t each = 0; each < expected.size(); ++each) require_equal(shape(input)[each], expected[each]);
}

Shape Operator::broadcast(const Shape& a, const Shape& b) const {
  if (a.size() < b.size()) return broadcast(b, a);
  Shape result = a;
  for (size_t each = 0; each < b.size(); ++each) {
    Expr& extent = result[a.size() - b.size() + each];
    if (extent == 1) extent = b[each];
    if (b[each] != 1) require_equal(extent, b[each]);
  }
  return result;
}

void Operator::require_broadcasts(size_t input, const Shape& to) const {
  require(!has(input) || broadcast(to, shape(input)) == to, "an operand does not broadcast to the result");
}

void Operator::check_subscripts(size_t input, const std::function<Expr(const Index&)>& extent) const {
  require(!is_float(dtype(input)), "its indices are not integers");
  context.check(
      shape(input),
      [&](const Index& index) {
        const Expr count = cast(extent(index), DType::kI64);
        const Expr subscript = cast(at(input, index), DType::kI64);
        return less_equal(-count, subscript) & less(subscript, count);
      },
      place() + " got an index that is out of range");
}

std::string Operator::place() const {
  const std::string& name =
      operation_.name.empty() && !operation_.outputs.empty() ? operation_.outputs[0] : operation_.name;
  return fmt::format("{} '{}'", operation_.type, name);
}

void define(Lowerings& table, const std::string& types, const std::function<ValueId(Operator&)>& lowering) {
  for (const std::string& type : split(types, ' '))
    table[type] = [lowering](Operator& op) { return Results{lowering(op)}; };
}

Integers dimensions_between(int64_t first, int64_t end) {
  Integers dimensions(std::max<int64_t>(end - first, 0));
  std::iota(dimensions.begin(), dimensions.end(), first);
  return dimensions;
}

ValueId converted(Builder& builder, ValueId value, DType dtype) {
  if (builder.dtype(value) == dtype) return value;
  return builder.map(builder.shape(value), dtype,
                     [&](const Index& index) { return builder.at(value, index); });
}

}  // namespace fusewright::onnx
