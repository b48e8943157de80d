#include "passes/simplify.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "ir/arithmetic.h"
#include "ir/polynomial.h"
#include "ir/recurrence.h"
#include "ir/rewrite.h"
#include "ir/shape.h"

namespace fusewright {
namespace {

constexpr int64_t kLargestUnrolledWindow = 64;
constexpr int64_t kLongestEnumeratedAxis = 1 << 18;

bool same_work(const Graph& graph, const Node& a, const Node& b) {
  return a.kind == b.kind && a.body == b.body && a.reduced == b.reduced && a.monoid == b.monoid &&
         a.factor_type == b.factor_type && a.allows_tf32 == b.allows_tf32 &&
         a.scanned_dimension == b.scanned_dimension && graph.shape_of(a) == graph.shape_of(b) &&
         graph.values[a.results[0]].dtype == graph.values[b.results[0]].dtype;
}

std::vector<Expr> unrolled_body(const Graph& graph, const Node& node) {
  const Index steps = axes_over(node.reduced, static_cast<int>(graph.shape_of(node).size()));
  std::vector<Expr> state;
  for (int64_t step = 0; step < max_elements(node.reduced); ++step) {
    const std::vector<Expr> operands = Rewriter().replace(steps, unflatten(step, node.reduced))(node.body);
    state = step == 0 ? operands : node.monoid.apply(state, operands);
  }
  return state;
}

// Follows a view through a Map that only moves elements, if the two together still have strides.
std::optional<View> through_map(const Graph& graph, const View& view, const Node& producer) {
  const Expr moved = producer.kind == NodeKind::kMap ? producer.body[0] : Expr();
  if (!moved || !moved.is(Op::kLoad) || moved->stored != graph.values[view.value].dtype) return std::nullopt;
  const Index axes = axes_over(view.shape);
  const Shape& shape = graph.values[view.value].shape;
  const Expr position = view.strides.empty()
                            ? flatten(axes, view.shape)
                            : std::inner_product(axes.begin(), axes.end(), view.strides.begin(), view.offset);
  const Shape& source_shape = graph.values[moved->payload].shape;
  const Expr offset =
      substitute(flatten(moved->operands, source_shape), axes_over(shape), unflatten(position, shape));
  if (offset->reads_memory || offset->range.low < 0 || !provably_less(offset, element_count(source_shape)))
    return std::nullopt;

  View result{.value = static_cast<ValueId>(moved->payload), .shape = view.shape};
  const Index origin(axes.size(), 0);
  result.offset = substitute(offset, axes, origin);
  for (size_t dimension = 0; dimension < axes.size(); ++dimension) {
    Index step = origin;
    step[dimension] = 1;
    const Expr dense =
        element_count({view.shape.begin() + static_cast<int64_t>(dimension) + 1, view.shape.end()});
    result.strides.push_back(axes[dimension] == 0 ? dense : substitute(offset, axes, step) - result.offset);
    if (result.strides.back()->range.low < 0) return std::nullopt;
  }
  const bool is_strided =
      offset == std::inner_product(axes.begin(), axes.end(), result.strides.begin(), result.offset);
  return is_strided ? std::optional(result) : std::nullopt;
}

bool is_dense(const Graph& graph, const View& view) {
  const Index axes = axes_over(view.shape);
  return std::inner_product(axes.begin(), axes.end(), view.strides.begin(), view.offset) ==
             flatten(axes, view.shape) &&
         element_count(view.shape) == element_count(graph.values[view.value].shape);
}

bool some_condition_always_holds(const std::vector<Expr>& conditions) {
  const Expr any = std::accumulate(conditions.begin(), conditions.end(), boolean(false), std::bit_or());
  if (any->reads_memory || any->has_symbol || !std::has_single_bit(any->axes)) return false;
  const int64_t last = find_all(Op::kAxis, conditions)[0]->range.high;
  if (last >= kLongestEnumeratedAxis) return false;
  Evaluator evaluator({&any, 1});
  for (int64_t position = 0; position <= last; ++position) {
    evaluator.run([&](Expr, auto) { return Scalar{.integer = position}; });
    if (evaluator[any].integer == 0) return false;
  }
  return true;
}

// tanh(log(1 + e)) is n / (n + 2) for n = e * (e + 2). A softplus becomes linear before n can overflow, and
// after tanh has reached 1.
Expr tanh_of_softplus(Expr expr, const std::vector<Expr>& inputs) {
  if (!is_math(expr, "tanh") || !inputs[0].is(Op::kSelect)) return {};
  const Expr softplus = inputs[0];
  const Expr x = softplus[1];
  const Expr is_linear = softplus[0];
  if (!is_linear.is(Op::kLess) || !is_linear[0].is(Op::kConstant) || is_linear[1] != x ||
      std::abs(is_linear[0].as_double() - 30) > 10 || softplus[2] != math("log1p", math("exp", x)))
    return {};
  const Expr n = math("exp", x) * (math("exp", x) + 2);
  return select(is_linear, real(1, x->dtype), n / (n + 2));
}

}  // namespace

void remove_dead_nodes(Graph& graph) {
  std::vector<bool> live(graph.values.size());
  for (const GraphOutput& output : graph.outputs) live[output.value] = true;
  std::vector<Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto is_live = [&](ValueId value) { return live[value]; };
    if (!node->call.has_effects && std::ranges::none_of(node->results, is_live)) continue;
    for (size_t each = node->results.size();
         node->kind == NodeKind::kCall && each-- > 0 && node->results.size() > 1;) {
      if (is_live(node->results[each])) continue;
      node->results.erase(node->results.begin() + static_cast<int64_t>(each));
      node->call.result_positions.erase(node->call.result_positions.begin() + static_cast<int64_t>(each));
    }
    for (const ValueId operand : operands_of(*node)) live[operand] = true;
    kept.push_back(std::move(*node));
  }
  graph.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
}

void merge_duplicate_nodes(Graph& graph) {
  std::vector<ValueId> replacement(graph.values.size());
  std::iota(replacement.begin(), replacement.end(), 0);
  Rewriter rename([&](Expr expr, const Index& index) {
    return expr.is(Op::kLoad) ? graph.load(replacement[expr->payload], index) : Expr();
  });
  std::unordered_multimap<Expr, const Node*> by_body;
  for (Node& node : graph.nodes) {
    node.body = rename(node.body);
    for (View& view : node.call.operands) view.value = replacement[view.value];
    if (node.kind == NodeKind::kCall || node.overwritten) continue;
    const auto [first, last] = by_body.equal_range(node.body[0]);
    const auto twin =
        std::find_if(first, last, [&](const auto& entry) { return same_work(graph, *entry.second, node); });
    for (size_t each = 0; twin != last && each < node.results.size(); ++each)
      replacement[node.results[each]] = twin->second->results[each];
    if (twin == last) by_body.emplace(node.body[0], &node);
  }
  for (GraphOutput& output : graph.outputs) output.value = replacement[output.value];
  remove_dead_nodes(graph);
}

void unroll_small_reductions(Graph& graph, const std::function<bool(const Node&)>& stays_whole) {
  std::vector<Node> nodes;
  for (Node& node : graph.nodes) {
    const int64_t count = element_count(node.reduced).as_integer().value_or(INT64_MAX);
    if (node.kind != NodeKind::kReduce || count > (node.reduced.size() > 1 ? kLargestUnrolledWindow : 2) ||
        stays_whole(node)) {
      nodes.push_back(std::move(node));
      continue;
    }
    const std::vector<Expr> body = unrolled_body(graph, node);
    for (size_t each = 0; each < body.size(); ++each) {
      nodes.push_back({.results = {node.results[each]}, .body = {body[each]}, .origins = node.origins});
    }
  }
  graph.nodes = std::move(nodes);
  remove_dead_nodes(graph);
}

void see_through_views(Graph& graph) {
  std::vector<const Node*> producers(graph.values.size());
  const auto deeper = [&](const View& view) {
    return producers[view.value] != nullptr ? through_map(graph, view, *producers[view.value]) : std::nullopt;
  };
  for (Node& node : graph.nodes) {
    for (View& view : node.call.operands) {
      while (const auto next = is_recurrence(node) ? std::nullopt : deeper(view)) view = *next;
    }
    for (const ValueId result : node.results) producers[result] = &node;
  }
  for (GraphOutput& output : graph.outputs) {
    for (auto view = deeper({output.value, output.shape}); view && is_dense(graph, *view);
         view = deeper(*view)) {
      output.value = view->value;
    }
  }
  remove_dead_nodes(graph);
}

void give_outputs_their_own_values(Graph& graph) {
  std::vector<ValueId> taken;
  for (GraphOutput& output : graph.outputs) {
    const Value value = graph.values[output.value];
    if (value.kind != ValueKind::kComputed || std::ranges::count(taken, output.value) > 0) {
      const Expr element = graph.load(output.value, axes_over(value.shape));
      output.value =
          graph.add_value({.name = value.name + ".copy", .dtype = value.dtype, .shape = value.shape});
      graph.nodes.push_back({.results = {output.value}, .body = {element}, .origins = {{.op = "copy"}}});
    }
    taken.push_back(output.value);
  }
}

void simplify_functions(Graph& graph) {
  Rewriter simplify(tanh_of_softplus);
  for (Node& node : graph.nodes) node.body = simplify(node.body);
}

Expr without_unreachable_branches(Expr expr) {
  std::vector<Expr> conditions;
  std::vector<Expr> branches;
  for (Expr link = expr; link.is(Op::kSelect) && !link[0]->reads_memory;) {
    // select() swaps its branches to be rid of a negation, so the chain may go on through either.
    const auto goes_on = [](Expr branch) { return branch.is(Op::kSelect) || branch.is(Op::kConstant); };
    const bool is_swapped = goes_on(link[1]) && !goes_on(link[2]);
    conditions.push_back(is_swapped ? logical_not(link[0]) : link[0]);
    branches.push_back(link[is_swapped ? 2 : 1]);
    link = link[is_swapped ? 1 : 2];
  }
  if (conditions.size() < 2 || !some_condition_always_holds(conditions)) return expr;
  Expr result = branches.back();
  for (size_t link = branches.size() - 1; link-- > 0;)
    result = select(conditions[link], branches[link], result);
  return result;
}

}  // namespace fusewright
