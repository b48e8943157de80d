#include "import/onnx/folding.h"

#include <algorithm>

#include "base/array.h"
#include "ir/rewrite.h"

namespace fusewright::onnx {
namespace {

constexpr int kDeepestFold = 200;

struct NotFoldable {};

}  // namespace

std::optional<std::vector<Expr>> Folder::elements(ValueId value, int64_t effort, const InputValues& inputs) {
  producers_.resize(graph_.values.size(), -1);
  for (; nodes_seen_ < graph_.nodes.size(); ++nodes_seen_) {
    for (const ValueId result : graph_.nodes[nodes_seen_].results)
      producers_[result] = static_cast<int>(nodes_seen_);
  }
  const std::optional<int64_t> count = element_count(graph_.values[value].shape).as_integer();
  if (!count) return std::nullopt;
  effort_left_ = effort;
  inputs_ = inputs;
  try {
    std::vector<Expr> found;
    for (int64_t offset = 0; offset < *count; ++offset) found.push_back(element(value, offset, 0));
    return found;
  } catch (const NotFoldable&) {
    return std::nullopt;
  }
}

Expr Folder::element(ValueId id, int64_t offset, int depth) {
  if (--effort_left_ < 0 || depth > kDeepestFold) throw NotFoldable();
  const Value& value = graph_.values[id];
  if (value.kind != ValueKind::kComputed) {
    const std::string* bytes = value.kind != ValueKind::kInput ? &value.data
                               : inputs_                       ? inputs_(id)
                                                               : nullptr;
    if (bytes == nullptr) throw NotFoldable();
    return element_of(value.dtype, *bytes, offset);
  }
  if (const auto found = known_.find({id, offset}); found != known_.end()) return found->second;
  const Node& node = graph_.nodes[producers_[id]];
  const size_t result = std::ranges::find(node.results, id) - node.results.begin();
  return known_[{id, offset}] = computed(node, result, offset, depth);
}

Expr Folder::computed(const Node& node, size_t result, int64_t offset, int depth) {
  const Shape& shape = graph_.shape_of(node);
  const std::optional<int64_t> steps = element_count(node.reduced).as_integer();
  if ((node.kind != NodeKind::kMap && node.kind != NodeKind::kReduce) || !steps || *steps > effort_left_ ||
      !element_count(shape).as_integer()) {
    throw NotFoldable();
  }
  const auto resolve = [&](Expr expr, const Index& index) {
    if (!expr.is(Op::kLoad)) return Expr();
    const auto source = static_cast<ValueId>(expr->payload);
    const Shape& extents = graph_.values[source].shape;
    for (size_t dimension = 0; dimension < index.size(); ++dimension) {
      if (in_range(index[dimension], extents[dimension]).is_constant(0)) return undefined(expr->dtype);
    }
    const std::optional<int64_t> place = flatten(index, extents).as_integer();
    if (!place) throw NotFoldable();
    return element(source, *place, depth + 1);
  };
  std::vector<Expr> state = node.monoid.identity;
  for (int64_t step = 0; step < *steps; ++step) {
    const std::vector<Expr> operands = Rewriter(resolve).replace(
        axes_over(concatenated(shape, node.reduced)),
        concatenated(unflatten(offset, shape), unflatten(step, node.reduced)))(node.body);
    state = step == 0 ? operands : node.monoid.apply(state, operands);
  }
  return state[result];
}

Expr element_of(DType dtype, std::string_view bytes, int64_t offset) {
  return is_float(dtype) ? real(read_as_double(dtype, bytes.data(), offset), dtype)
                         : integer(read_as_integer(dtype, bytes.data(), offset), dtype);
}

ValueId literal(Builder& builder, const Shape& shape, DType dtype, const std::vector<Expr>& elements) {
  return builder.map(shape, dtype, [&](const Index& index) {
    Expr chosen = undefined(dtype);
    for (int64_t offset = std::ssize(elements); offset-- > 0;)
      chosen = select(equal(flatten(index, shape), offset), promote(elements[offset], dtype), chosen);
    return chosen;
  });
}

Expr size_from_integer(Expr value) {
  // "To the end" is written as the largest integer, which the index algebra must not add to.
  if (value.is(Op::kConstant) && !is_float(value->dtype))
    return std::clamp(value->payload, -kMostArrayElements, kMostArrayElements);
  if (value->dtype == DType::kIndex && !value.is(Op::kCast) && !value.is(Op::kSelect)) return value;
  const Unsupported refusal(
      "it takes a size from arithmetic on dynamic sizes that is not +, -, *, /, min or max");
  if (is_float(value->dtype)) throw Unsupported(refusal);
  if (value.is(Op::kCast)) return size_from_integer(value[0]);
  if (value->operands.size() != 2) throw Unsupported(refusal);
  const Expr a = size_from_integer(value[0]);
  const Expr b = size_from_integer(value[1]);
  const bool is_plain_division = a->range.low >= 0 && b->range.low >= 0 && b->range.high > 0;
  switch (value->op) {
    case Op::kAdd:
    case Op::kSub:
    case Op::kMul:
    case Op::kMin:
    case Op::kMax:
      return binary(value->op, a, b);
    case Op::kDiv:
    case Op::kFloorDiv:
      if (is_plain_division) return a / b;
      break;
    case Op::kRem:
    case Op::kMod:
      if (is_plain_division) return a % b;
      break;
    default:
      break;
  }
  throw Unsupported(refusal);
}

}  // namespace fusewright::onnx
