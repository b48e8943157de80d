#include "passes/softmax_scores.h"

#include <algorithm>
#include <cmath>

#include "ir/arithmetic.h"
#include "ir/interval.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/inline_maps.h"
#include "passes/products.h"

namespace fusewright {
namespace {

Expr viewed(const Graph& graph, const View& view, const Index& index) {
  Expr offset = view.strides.empty() ? flatten(index, view.shape) : view.offset;
  for (size_t each = 0; each < view.strides.size(); ++each)
    offset = offset + index[each] * view.strides[each];
  return graph.load(view.value, unflatten(offset, graph.values[view.value].shape));
}

class SoftmaxMatcher {
 public:
  SoftmaxMatcher(const MapReader& maps, Expr key) : maps_(maps), key_(key) {}

  std::optional<SoftmaxScores> match(Expr weight) const {
    weight = maps_.opened(weight);
    if (weight.is(Op::kRound) && size_of(weight->stored) == 2) {
      std::optional<SoftmaxScores> found = match(weight[0]);
      if (found) found->is_rounded = true;
      return found;
    }
    if (weight.is(Op::kSelect)) return match_with_zeros(weight);
    if (weight.is(Op::kDiv)) return match_quotient(weight[0], weight[1]);
    for (size_t side = 0; side < 2 && weight.is(Op::kMul); ++side) {
      const Expr inverse = maps_.opened(weight[side]);
      if (inverse.is(Op::kDiv) && inverse[0].is_constant(1))
        return match_quotient(weight[1 - side], inverse[1]);
    }
    return std::nullopt;
  }

 private:
  // What the expression combines over the keys by that monoid, if it does.
  Expr operand_of(Expr expr, std::string_view monoid) const {
    expr = maps_.opened(expr);
    const Node* node = maps_.producer(expr);
    if (node == nullptr || node->kind != NodeKind::kReduce || !node->monoid.name.ends_with(monoid) ||
        node->results[0] != expr->payload || element_count(node->reduced) != key_[0] ||
        expr.depends_on(key_)) {
      return {};
    }
    return maps_.expanded(substitute(node->body[0],
                                     axes_over(concatenated(maps_.graph.shape_of(*node), node->reduced)),
                                     concatenated(expr->operands, unflatten(key_, node->reduced))));
  }

  std::optional<SoftmaxScores> match_quotient(Expr numerator, Expr denominator) const {
    const Expr power = maps_.expanded(numerator);
    const bool is_power = power.is(Op::kMath) && power == math("exp", power[0]);
    if (!is_power || operand_of(denominator, "sum") != power) return std::nullopt;
    const Expr exponent = power[0];
    const bool is_shifted = exponent.is(Op::kSub) && operand_of(exponent[1], "max") == exponent[0];
    return SoftmaxScores{is_shifted ? exponent[0] : exponent, boolean(false), false};
  }

  // The ways of making a row that sees no key give zeros.
  std::optional<SoftmaxScores> match_with_zeros(Expr choice) const {
    const bool zeros_if_true = maps_.opened(choice[1]).is_constant(0);
    if (!zeros_if_true && !maps_.opened(choice[2]).is_constant(0)) return std::nullopt;
    const Expr weight = choice[zeros_if_true ? 2 : 1];
    std::optional<SoftmaxScores> found = match(weight);
    if (!found) return found;

    Expr test = maps_.opened(choice[0]);
    bool holds = zeros_if_true;
    for (; test.is(Op::kNot); holds = !holds) test = maps_.opened(test[0]);
    const Expr lowest = real(-INFINITY, DType::kF32);
    const Expr is_hidden = equal(found->scores, lowest);
    const bool compares = test.is(Op::kEqual);
    const bool is_empty =
        holds ? operand_of(test, "all") == is_hidden || (compares && maps_.opened(test[1]) == lowest &&
                                                         operand_of(test[0], "max") == found->scores)
              : operand_of(test, "any") == logical_not(is_hidden);
    const bool is_not_a_number =
        !holds && compares && test[0] == test[1] && maps_.opened(test[0]) == maps_.opened(weight);
    if (!is_empty && !is_not_a_number) return std::nullopt;
    const Expr total = AttentionForm::total();
    found->gives_zeros = found->gives_zeros | (is_empty ? equal(total, 0) : logical_not(less(0, total)));
    return found;
  }

  const MapReader& maps_;
  Expr key_;
};

bool is_choice_of_constants(Expr expr) {
  return expr.is(Op::kConstant) ||
         (expr.is(Op::kSelect) && is_choice_of_constants(expr[1]) && is_choice_of_constants(expr[2]));
}

Expr chosen(Expr condition, Expr if_true, Expr if_false) {
  if (if_true->dtype != DType::kBool) return select(condition, if_true, if_false);
  if (if_true.is(Op::kConstant))
    return if_true.is_constant(1) ? condition | if_false : logical_not(condition) & if_false;
  return (condition & if_true) |
         (if_false.is_constant(1) ? logical_not(condition) : logical_not(condition) & if_false);
}

// Does the operation on each branch of its only varying operand, as in (condition ? 1.0 : 0.0) == 0.
Expr folded_into_branches(Expr expr) {
  if (expr.is(Op::kSelect)) return chosen(expr[0], expr[1], expr[2]);
  if (expr.is(Op::kCast) && expr[0]->dtype == DType::kBool)
    return select(expr[0], integer(1, expr->dtype), integer(0, expr->dtype));
  const std::span<const Expr> inputs = inputs_of(expr);
  const auto varies = [](Expr input) { return !input.is(Op::kConstant); };
  const auto choice = std::ranges::find_if(inputs, varies);
  if (expr.is(Op::kLoad) || std::ranges::count_if(inputs, varies) != 1 || !is_choice_of_constants(*choice))
    return expr;
  const auto branch = [&](size_t side) {
    std::vector<Expr> operands = expr->operands;
    operands[choice - inputs.begin()] = (*choice)[side];
    return folded_into_branches(rebuild(expr, operands));
  };
  return chosen((*choice)[0], branch(1), branch(2));
}

// The magnitude of a distance between positions stays an index, and so has bounds that a block can work out.
Expr with_magnitude_as_index(Expr expr) {
  for (size_t side = 1; side < 3 && expr.is(Op::kSelect) && !is_float(expr->dtype); ++side) {
    const Expr own = expr[side];
    if (own.is(Op::kCast) && own[0]->dtype == DType::kIndex && !may_wrap(own) &&
        expr == select(less(own, 0), -own, own)) {
      return cast(maximum(own[0], -own[0]), expr->dtype);
    }
  }
  return expr;
}

Expr with_cheaper_factors(Expr expr, Expr key) {
  if (expr->dtype != DType::kF32) return expr;
  const auto is_moderate = [](Expr factor) {
    return factor.is(Op::kConstant) && std::abs(std::log2(std::abs(factor.as_double()))) < 30;
  };
  if (expr.is(Op::kDiv) && !expr[1]->has_variable && !expr[1].depends_on(key)) expr = expr[0] * (1 / expr[1]);
  if (expr.is(Op::kMul) && is_moderate(expr[1]) && expr[0].is(Op::kMul) && is_moderate(expr[0][1]))
    return expr[0][0] * (expr[0][1] * expr[1]);
  return expr;
}

}  // namespace

MapReader::MapReader(const Graph& source)
    : graph(source), producers_(producers_of_values(source)), expands_(source.values.size()) {
  std::vector<bool> follows_matmul(graph.values.size());
  std::vector<bool> needs_no_memory(graph.values.size());
  for (const Node& node : graph.nodes) {
    const ValueId result = node.results[0];
    follows_matmul[result] = as_matmul(graph, node).has_value();
    if (node.kind != NodeKind::kMap) continue;
    const std::vector<ValueId> operands = operands_of(node);
    needs_no_memory[result] =
        std::ranges::all_of(operands, [&](ValueId each) { return needs_no_memory[each]; });
    follows_matmul[result] = std::ranges::any_of(operands, [&](ValueId each) {
      return follows_matmul[each] &&
             element_count(graph.values[each].shape) == element_count(graph.shape_of(node));
    });
    const bool only_moves = node.body[0].is(Op::kLoad);
    const bool compares = graph.values[result].dtype == DType::kBool && operation_count(node.body) <= 1;
    expands_[result] = needs_no_memory[result] || follows_matmul[result] || only_moves || compares ||
                       widens_its_operands(graph, node) || std::ranges::any_of(operands, [&](ValueId each) {
                         return needs_no_memory[each] && graph.values[each].shape.size() > 1;
                       });
  }
}

const Node* MapReader::producer(Expr expr) const {
  return expr.is(Op::kLoad) ? producers_[expr->payload] : nullptr;
}

Expr MapReader::inside(Expr expr) const {
  const Node* map = producer(expr);
  return map != nullptr && map->kind == NodeKind::kMap ? element_at(graph, *map, expr) : Expr();
}

Expr MapReader::opened(Expr expr) const {
  while (const Expr element = inside(expr)) expr = element;
  return expr;
}

Expr MapReader::expanded(Expr expr) const {
  Rewriter expand([&](Expr each, const Index& index) {
    return each.is(Op::kLoad) && expands_[each->payload] ? expand(inside(rebuild(each, index))) : Expr();
  });
  return expand(expr);
}

std::optional<Matmul> as_matmul(const Graph& graph, const Node& node) {
  const bool is_call = node.call.target == "aten.bmm.default" || node.call.target == "aten.mm.default";
  if (!is_call && (node.kind != NodeKind::kReduce || node.monoid != simple_monoid(Op::kAdd, DType::kF32) ||
                   node.reduced.size() != 1 || !node.body[0].is(Op::kMul))) {
    return std::nullopt;
  }
  const Index axes = axes_over(graph.shape_of(node));
  const Expr step =
      axis(static_cast<int>(axes.size()), is_call ? node.call.operands[0].shape.back() : node.reduced[0]);
  if (!step.is(Op::kAxis)) return std::nullopt;
  if (!is_call) {
    const Expr product = node.body[0];
    if (!product[0].is(Op::kLoad) || !product[1].is(Op::kLoad)) return std::nullopt;
    return Matmul{axes, step, product[0], product[1], node.factor_type.value_or(DType::kF32)};
  }
  const DType dtype = graph.values[node.results[0]].dtype;
  if (compute_type(dtype) != DType::kF32) return std::nullopt;
  Index in_left = axes;
  Index in_right = axes;
  in_left.back() = in_right.end()[-2] = step;
  return Matmul{axes, step, viewed(graph, node.call.operands[0], in_left),
                viewed(graph, node.call.operands[1], in_right), dtype};
}

std::optional<SoftmaxScores> softmax_scores(const MapReader& maps, Expr weight, Expr key) {
  return SoftmaxMatcher(maps, key).match(weight);
}

Expr simplified_score(Expr score, Expr key) {
  return Rewriter([&](Expr expr, const std::vector<Expr>& inputs) {
    if (inputs.empty()) return expr;
    return with_cheaper_factors(folded_into_branches(with_magnitude_as_index(rebuild(expr, inputs))), key);
  })(score);
}

}  // namespace fusewright
