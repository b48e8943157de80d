#include "import/ops/builder.h"

#include <fmt/core.h>

#include <algorithm>

namespace fusewright {

void Builder::begin(std::string name, Origin origin) {
  name_ = std::move(name);
  values_named_ = 0;
  origin_ = std::move(origin);
}

ValueId Builder::add_source(Value value) {
  const bool is_code = value.dtype != DType::kBool && (!is_float(value.dtype) || size_of(value.dtype) == 1);
  lineage_.push_back({value.kind == ValueKind::kWeight || value.kind == ValueKind::kConstant, is_code});
  return graph_.add_value(std::move(value));
}

std::vector<ValueId> Builder::add_node(Node node, std::vector<Value> results) {
  const std::vector<ValueId> operands = operands_of(node);
  const Lineage lineage = {std::ranges::all_of(operands, [&](ValueId operand) { return is_fixed(operand); }),
                           node.kind == NodeKind::kMap && std::ranges::any_of(operands, [&](ValueId operand) {
                             return is_decoded(operand);
                           })};
  for (Value& result : results) {
    result.name = values_named_++ == 0 ? name_ : fmt::format("{}.{}", name_, values_named_ - 1);
    node.results.push_back(graph_.add_value(std::move(result)));
    lineage_.push_back(lineage);
  }
  node.origins = {origin_};
  return graph_.nodes.emplace_back(std::move(node)).results;
}

ValueId Builder::map(const Shape& shape, DType dtype, const ElementFunction& element) {
  const Expr body = max_elements(shape) == 0 ? undefined(dtype) : promote(element(axes_over(shape)), dtype);
  return add_node({.body = {body}}, {{.dtype = dtype, .shape = shape, .range = body->range}})[0];
}

std::vector<ValueId> Builder::reduce(
    const Shape& shape, const Shape& reduced, const Monoid& monoid,
    const std::function<std::vector<Expr>(const Index&, const Index&)>& operands) {
  if (max_elements(shape) == 0 || max_elements(reduced) == 0) {
    std::vector<ValueId> identities;
    for (const Expr identity : monoid.identity) {
      identities.push_back(map(shape, identity->dtype, [&](const Index&) { return identity; }));
    }
    return identities;
  }
  std::vector<Expr> body = operands(axes_over(shape), axes_over(reduced, static_cast<int>(shape.size())));
  std::vector<Value> results;
  for (size_t each = 0; each < body.size(); ++each) {
    body[each] = promote(body[each], monoid.identity[each]->dtype);
    results.push_back({.dtype = body[each]->dtype, .shape = shape});
  }
  return add_node({.kind = NodeKind::kReduce, .body = body, .reduced = reduced, .monoid = monoid},
                  std::move(results));
}

ValueId Builder::contract(const Shape& shape, Expr depth, DType factor_type,
                          const std::function<Expr(const Index&, Expr)>& product) {
  const auto operands = [&](const Index& index, const Index& step) {
    return std::vector{product(index, step[0])};
  };
  const ValueId sums = reduce(shape, {depth}, simple_monoid(Op::kAdd, factor_type), operands)[0];
  graph_.nodes.back().factor_type = factor_type;
  return sums;
}

void Builder::describe_factors(DType factor_type, bool allows_tf32) {
  Node& node = graph_.nodes.back();
  node.factor_type = factor_type;
  node.allows_tf32 = allows_tf32 && factor_type == DType::kF32;
}

std::vector<ValueId> Builder::scan(const Shape& shape, int dimension, const Monoid& monoid,
                                   const std::function<std::vector<Expr>(const Index&)>& operands) {
  const bool is_trivial = shape.empty() || shape[dimension] == 1 || max_elements(shape) == 0;
  Node node{.kind = NodeKind::kScan, .monoid = monoid, .scanned_dimension = dimension};
  std::vector<Value> results;
  std::vector<ValueId> copies;
  for (size_t each = 0; each < monoid.identity.size(); ++each) {
    const DType dtype = monoid.identity[each]->dtype;
    const auto operand = [&](const Index& index) { return promote(operands(index)[each], dtype); };
    is_trivial ? copies.push_back(map(shape, dtype, operand))
               : node.body.push_back(operand(axes_over(shape)));
    results.push_back({.dtype = dtype, .shape = shape});
  }
  return is_trivial ? copies : add_node(std::move(node), std::move(results));
}

ValueId Builder::scatter(const Shape& shape, const Shape& steps, Op op, DType dtype,
                         const std::function<Index(const Index&)>& target, const ElementFunction& operand) {
  // Atomic operations take whole words.
  const DType wide = is_float(dtype)                              ? compute_type(dtype)
                     : size_of(dtype) < 4 || dtype == DType::kI32 ? DType::kI32
                                                                  : DType::kI64;
  const Monoid monoid = simple_monoid(op, wide);
  if (max_elements(shape) == 0 || max_elements(steps) == 0)
    return map(shape, wide, [&](const Index&) { return monoid.identity[0]; });
  const Index step = axes_over(steps, static_cast<int>(shape.size()));
  return add_node({.kind = NodeKind::kScatter,
                   .body = {promote(operand(step), wide), flatten(target(step), shape)},
                   .reduced = steps,
                   .monoid = monoid},
                  {{.dtype = wide, .shape = shape}})[0];
}

std::vector<ValueId> Builder::call(Call call, std::vector<Value> results) {
  return add_node({.kind = NodeKind::kCall, .call = std::move(call)}, std::move(results));
}

ValueId Builder::as_patch(ValueId made, Patch patch) {
  patches_.emplace(made, std::move(patch));
  return made;
}

Expr Builder::at(ValueId value, const Index& index) const {
  const Shape& extents = graph_.values[value].shape;
  if (extents.size() > index.size()) throw Unsupported("an operand has more dimensions than the result");
  if (max_elements(extents) == 0) return undefined(dtype(value));
  Index own(index.end() - std::ssize(extents), index.end());
  for (size_t dimension = 0; dimension < extents.size(); ++dimension) {
    if (extents[dimension] == 1) own[dimension] = 0;
  }
  return graph_.load(value, std::move(own));
}

int normalised_dimension(int64_t dimension, int rank) {
  const int count = std::max(rank, 1);
  if (dimension < -count || dimension >= count) throw Unsupported("a dimension is out of range");
  return static_cast<int>(dimension < 0 ? dimension + count : dimension);
}

int64_t known_size(Expr size) {
  if (const auto value = size.as_integer()) return *value;
  throw Unsupported("a size that must be fixed is dynamic");
}

}  // namespace fusewright
