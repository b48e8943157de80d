#include "passes/algebra/workbench.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/arithmetic.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/masks.h"
#include "passes/products.h"

namespace fusewright {
namespace {

constexpr int kDeepestAffineStep = 48;

Expr without_masks(Expr expr, std::vector<Expr>& conditions) {
  const auto [mask, value] = split_mask(expr);
  add_conjuncts(mask, conditions);
  return value;
}

bool loads_value(Expr expr, int64_t value) {
  return std::ranges::any_of(find_all(Op::kLoad, {&expr, 1}),
                             [&](Expr each) { return each->payload == value; });
}

}  // namespace

Expr product_of(Expr first, const std::vector<Expr>& others) {
  return std::accumulate(others.begin(), others.end(), first, std::multiplies());
}

Shape extents_of(const Index& axes) {
  Shape shape;
  for (const Expr each : axes) shape.push_back(each.is(Op::kAxis) ? each[0] : 1);
  return shape;
}

Index axes_in(const std::vector<Expr>& exprs) {
  Index axes = find_all(Op::kAxis, exprs);
  std::ranges::sort(axes, {}, [](Expr each) { return each->payload; });
  return axes;
}

uint64_t bits_of(const std::vector<Expr>& exprs) {
  uint64_t bits = 0;
  for (const Expr expr : exprs) bits |= expr->axes;
  return bits;
}

AlgebraWorkbench::AlgebraWorkbench(Graph& whole)
    : graph(whole),
      producers_(producers_of_values(whole)),
      readers_(whole.values.size()),
      fixed_(fixed_values(whole)),
      follows_a_product_(whole.values.size()),
      kept_values_(whole.values.size()) {
  for (const GraphOutput& output : graph.outputs) readers_[output.value] += 2;
  for (const Node& node : graph.nodes) {
    for (const View& view : node.call.operands) ++readers_[view.value];
    for (const Expr loaded : find_all(Op::kLoad, node.body)) ++readers_[loaded->payload];
  }
  for (const Node& node : graph.nodes) {
    const ValueId result = node.results[0];
    if (!has_one_reader(result) || fixed_[result]) continue;
    follows_a_product_[result] =
        node.kind == NodeKind::kMap ? leads_to_a_product(node.body[0]) : as_product(node).has_value();
  }
}

bool AlgebraWorkbench::is_fixed(Expr expr) const {
  return !expr->has_symbol && std::ranges::all_of(find_all(Op::kLoad, {&expr, 1}),
                                                  [&](Expr loaded) { return fixed_[loaded->payload]; });
}

const Node* AlgebraWorkbench::producer(ValueId value) const {
  return value < std::ssize(producers_) ? producers_[value] : nullptr;
}

bool AlgebraWorkbench::leads_to_a_product(Expr expr) const {
  return std::ranges::any_of(find_all(Op::kLoad, {&expr, 1}), [&](Expr loaded) {
    return loaded->payload < std::ssize(follows_a_product_) && follows_a_product_[loaded->payload];
  });
}

std::optional<MaskedProduct> AlgebraWorkbench::as_product(const Node& node) const {
  if (node.kind != NodeKind::kReduce || node.monoid != simple_monoid(Op::kAdd, DType::kF32))
    return std::nullopt;
  MaskedProduct product;
  Expr summand = without_masks(node.body[0], product.conditions);
  const Node* map = summand.is(Op::kLoad) ? producer(ValueId(summand->payload)) : nullptr;
  if (map != nullptr && map->kind == NodeKind::kMap && has_one_reader(map->results[0]))
    summand = element_at(graph, *map, summand);
  if (!summand.is(Op::kMul)) return std::nullopt;
  for (const size_t side : {0, 1}) {
    product.loads[side] = without_masks(summand[side], product.conditions);
    if (!product.loads[side].is(Op::kLoad)) return std::nullopt;
  }
  if (is_fixed(product.loads[0])) std::swap(product.loads[0], product.loads[1]);
  return product;
}

std::optional<AffineForm> AlgebraWorkbench::as_affine(Expr expr, DType dtype, int depth) const {
  if (depth > kDeepestAffineStep || expr->dtype != DType::kF32 || !leads_to_a_product(expr))
    return std::nullopt;
  if (expr.is(Op::kNegate)) return as_affine(expr[0] * real(-1, expr->dtype), dtype, depth + 1);
  if (!expr.is(Op::kLoad)) return binary_as_affine(expr, dtype, depth);
  if (!follows_a_product_[expr->payload]) return std::nullopt;
  const Node& node = *producer(ValueId(expr->payload));
  if (node.kind == NodeKind::kReduce) return AffineForm{expr};
  std::optional<AffineForm> form = as_affine(element_at(graph, node, expr), dtype, depth + 1);
  if (form) merge_origins(form->origins, node.origins);
  return form;
}

std::optional<AffineForm> AlgebraWorkbench::binary_as_affine(Expr expr, DType dtype, int depth) const {
  const Op op = expr->op;
  if (op != Op::kAdd && op != Op::kSub && op != Op::kMul && op != Op::kDiv && op != Op::kSelect)
    return std::nullopt;
  const size_t first = op == Op::kSelect ? 1 : 0;
  const bool is_second = !leads_to_a_product(expr[first]);
  const Expr inner = expr[first + (is_second ? 1 : 0)];
  const Expr other = promote(expr[first + (is_second ? 0 : 1)], dtype);
  for (const Expr loaded : find_all(Op::kLoad, {&inner, 1})) {
    const bool is_read_again =
        loads_value(other, loaded->payload) || (op == Op::kSelect && loads_value(expr[0], loaded->payload));
    if (is_read_again && leads_to_a_product(loaded)) return std::nullopt;
  }
  std::optional<AffineForm> form =
      op == Op::kDiv && is_second ? std::nullopt : as_affine(inner, dtype, depth + 1);
  if (!form) return form;

  Expr& offset = form->offset;
  if (op == Op::kSelect) {
    const Expr condition = is_second ? logical_not(expr[0]) : expr[0];
    add_conjuncts(condition, form->conditions);
    if (offset || !other.is_constant(0)) offset = select(condition, offset ? offset : real(0, dtype), other);
  } else if (op == Op::kMul || op == Op::kDiv) {
    form->scales.push_back(op == Op::kMul ? other : real(1, dtype) / other);
    if (offset) offset = binary(op, offset, other);
  } else if (op == Op::kSub && is_second) {
    form->scales.push_back(real(-1, dtype));
    offset = offset ? other - offset : other;
  } else {
    offset = offset ? binary(op, offset, other) : op == Op::kSub ? -other : other;
  }
  return form;
}

ValueId AlgebraWorkbench::add(Node node, const std::string& name, const Index& axes, const Index& steps) {
  const Index all = concatenated(axes, steps);
  const Expr body = substitute(node.body[0], all, axes_over(extents_of(all)));
  node.body = {body};
  node.reduced = extents_of(steps);
  node.kind = steps.empty() ? NodeKind::kMap : NodeKind::kReduce;
  node.results = {
      graph.add_value({.name = name, .dtype = body->dtype, .shape = extents_of(axes), .stays_stored = true})};
  fixed_.push_back(is_fixed(body) && std::ranges::none_of(all, [](Expr each) { return each->has_symbol; }));
  return added_.emplace_back(std::move(node)).results[0];
}

Expr AlgebraWorkbench::store(Expr expr, const std::string& name, const std::vector<Origin>& origins,
                             const Index& steps) {
  Index axes = axes_in({expr});
  std::erase_if(axes, [&](Expr each) { return (each->axes & bits_of(steps)) != 0; });
  Node node{.body = {expr}, .origins = origins};
  if (!steps.empty()) node.monoid = simple_monoid(Op::kAdd, expr->dtype);
  return graph.load(add(std::move(node), name, axes, steps), axes);
}

void AlgebraWorkbench::discard() {
  added_.clear();
  graph.values.resize(kept_values_);
  fixed_.resize(kept_values_);
}

std::vector<Node> AlgebraWorkbench::take() {
  kept_values_ = graph.values.size();
  return std::exchange(added_, {});
}

}  // namespace fusewright
