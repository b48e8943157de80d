#include "passes/algebra/moved_sums.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/arithmetic.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/masks.h"

namespace fusewright {
namespace {

constexpr int kLastScratchAxis = 40;
constexpr size_t kHighestRank = 16;
constexpr int64_t kMostTaps = 16;
constexpr int64_t kShortestSlide = 8;
constexpr double kLeastGain = 1.5;

// Removes and returns those that vary with any of the axes.
std::vector<Expr> extract_varying(std::vector<Expr>& exprs, uint64_t axes) {
  const auto rest = std::ranges::stable_partition(exprs, [&](Expr each) { return (each->axes & axes) == 0; });
  std::vector<Expr> taken(rest.begin(), rest.end());
  exprs.erase(rest.begin(), rest.end());
  return taken;
}

Index axes_among(const std::vector<Expr>& exprs, uint64_t wanted) {
  Index axes = axes_in(exprs);
  return extract_varying(axes, wanted);
}

Expr masked(const std::vector<Expr>& conditions, Expr value) {
  return select(all_of(conditions), value, real(0, value->dtype));
}

// The sum is taken apart into factors over three sets of axes: those of its result, its own steps, and the
// product's depth. A step on which only one of the two loads depends is summed out of that one.
class SumMover {
 public:
  SumMover(AlgebraWorkbench& bench, const Node& sum, const Node& product, const AffineForm& form, DType wide)
      : bench_(bench),
        graph_(bench.graph),
        product_(product),
        wide_(wide),
        name_(graph_.values[sum.results[0]].name),
        origins_(concatenated(form.origins, sum.origins)),
        outer_(axes_over(graph_.shape_of(sum))),
        all_steps_(axes_over(sum.reduced, static_cast<int>(outer_.size()))),
        depth_(axes_over(product.reduced, static_cast<int>(outer_.size() + all_steps_.size()))),
        next_axis_(static_cast<int>(outer_.size() + all_steps_.size() + depth_.size())),
        steps_(axes_in(all_steps_)),
        scales_(form.scales),
        offset_(form.offset) {
    const MaskedProduct parts = *bench.as_product(product);
    Rewriter in_sum;
    in_sum.replace(axes_over(concatenated(graph_.shape_of(product), product.reduced)),
                   concatenated(form.load->operands, depth_));
    loads_ = in_sum(parts.loads);
    conditions_ = concatenated(in_sum(parts.conditions), form.conditions);
  }

  // The sum's new body, or null if no step could be moved.
  Expr run() {
    while (next_axis_ < kLastScratchAxis && split_a_step()) {
    }
    const std::array is_fixed = {bench_.is_fixed(loads_[0]), bench_.is_fixed(loads_[1])};
    for (const Expr step : Index(steps_.rbegin(), steps_.rend())) {
      if (is_fixed[1] && !loads_[1].depends_on(step)) sum_under_each_tap(step);
    }
    for (const size_t side : {0, 1}) sum_own_steps(side, !is_fixed[1 - side]);
    if (bench_.added().empty()) return {};
    const Expr total = contracted();
    return offset_ ? total + summed_offset() : total;
  }

  const std::array<bool, 2>& summed_sides() const { return summed_sides_; }

 private:
  Expr fresh_axis(Expr extent) { return axis(next_axis_++, extent); }

  // Turns a step that is divided by something into two digits: a flat position into a row and a column, or a
  // transposed convolution's pixel into a place and a phase.
  bool split_a_step() {
    Expr step, base = 1;
    for (const Expr expr : post_order(concatenated(concatenated(loads_, scales_), conditions_))) {
      if ((!expr.is(Op::kMod) && !expr.is(Op::kFloorDiv)) || expr->dtype != DType::kIndex ||
          expr[1]->axes != 0 || expr[1]->reads_memory || expr[1]->range.high <= base->range.high)
        continue;
      for (const Term& term : Polynomial(expr[0]).terms) {
        if (term.coefficient != 1 || std::ranges::count(steps_, term.monomial) == 0 ||
            term.monomial->range.high < expr[1]->range.high)
          continue;
        step = term.monomial;
        base = expr[1];
      }
    }
    if (!step) return false;
    const Expr high = fresh_axis(divide_exactly(step[0], base).value_or(ceil_div(step[0], base)));
    const Expr low = fresh_axis(base);
    Rewriter in_digits;
    in_digits.replace(step, high * base + low);
    for (std::vector<Expr>* exprs : {&loads_, &scales_, &conditions_}) *exprs = in_digits(*exprs);
    conditions_.push_back(less(high * base + low, step[0]));
    const auto place = steps_.erase(std::ranges::find(steps_, step));
    steps_.insert(place, {high, low});
    return true;
  }

  // A window slides along the step, so each of its taps has a sum of its own. They all run over the input's
  // own positions, which lets one kernel make them from one read.
  void sum_under_each_tap(Expr step) {
    const Expr load = loads_[0];
    Index moving = load->operands;
    moving = extract_varying(moving, step->axes);
    if (moving.size() != 1 || step->range.high + 1 < kShortestSlide) return;
    const Expr start = substitute(moving[0], step, 0);
    const int64_t stride = (substitute(moving[0], step, 1) - start).as_integer().value_or(0);
    std::vector<Expr> scales = scales_, conditions = conditions_;
    const Expr scale = product_of(real(1, wide_), extract_varying(scales, step->axes));
    const Expr condition = all_of(extract_varying(conditions, step->axes));
    const Index taps = axes_among({start, scale, condition}, ~step->axes);
    const Shape tap_shape = extents_of(taps);
    const int64_t count = element_count(tap_shape).as_integer().value_or(INT64_MAX);
    if (stride < 1 || moving[0] != start + step * stride || taps.empty() || count > kMostTaps ||
        (bits_of(taps) & bits_of(outer_)) != 0)
      return;

    const auto dimension = std::ranges::find(load->operands, moving[0]) - load->operands.begin();
    const Index element = axes_over(graph_.values[load->payload].shape, next_axis_);
    const Expr position = element[dimension];
    const Expr own_step = (position - start) / stride;
    const Expr is_under_tap = equal((position - start) % stride, 0) & in_range(own_step, step[0]);
    const Expr term = masked(
        {is_under_tap, substitute(condition, step, own_step)},
        promote(graph_.load(ValueId(load->payload), element), wide_) * substitute(scale, step, own_step));
    Index row = element, stacked = element;
    row[dimension] = 0;
    stacked[dimension] = axis(next_axis_ + static_cast<int>(dimension), count);
    Expr by_tap;
    for (int64_t tap = count; tap-- > 0;) {
      const Expr sum = graph_.load(
          add_reduction(Op::kAdd, substitute(term, taps, unflatten(tap, tap_shape)), row, {position}), row);
      by_tap = by_tap ? select(less(stacked[dimension], tap + 1), sum, by_tap) : sum;
    }
    Index subscripts = load->operands;
    subscripts[dimension] = flatten(taps, tap_shape);
    loads_[0] = graph_.load(bench_.add({.body = {by_tap}, .origins = origins_}, name_ + ".taps", stacked),
                            subscripts);
    scales_ = scales;
    conditions_ = conditions;
    std::erase(steps_, step);
    summed_sides_[0] = true;
  }

  // Sums out every step that the other load does not depend on. Subscripts that have no part in that stay as
  // they are, so a window along them is still a window.
  void sum_own_steps(size_t side, bool other_may_be_infinite) {
    const Index own = extract_varying(
        steps_, bits_of(steps_) & ~loads_[1 - side]->axes & (side == 0 ? ~uint64_t{0} : loads_[side]->axes));
    if (own.empty()) return;
    const Expr load = loads_[side];
    const Shape shape = graph_.values[load->payload].shape;
    const std::vector<Expr> scales = extract_varying(scales_, bits_of(own));
    std::vector<Expr> conditions = extract_varying(conditions_, bits_of(own));
    Index inner = load->operands;
    const std::vector<Expr> involved =
        concatenated(concatenated(extract_varying(inner, bits_of(own)), scales), conditions);
    Index parameters = axes_among(involved, ~bits_of(own));
    const uint64_t inside = bits_of(involved) | bits_of(own);
    std::ranges::copy_if(conditions_, std::back_inserter(conditions),
                         [&](Expr each) { return (each->axes & ~inside) == 0; });

    // Each dimension of the partial sums is one of the load's, or some of the parameters.
    Index axes, subscripts;
    Rewriter in_partial;
    const auto add_parameters = [&](const Index& some) {
      axes.push_back(fresh_axis(element_count(extents_of(some))));
      subscripts.push_back(flatten(some, extents_of(some)));
      in_partial.replace(some, unflatten(axes.back(), extents_of(some)));
    };
    const int first_axis = next_axis_;
    inner = load->operands;
    const auto is_inside = [&](Expr subscript) {
      return (subscript->axes & bits_of(own)) != 0 || (subscript->axes & ~inside) == 0;
    };
    uint64_t in_subscripts = 0;
    for (const Expr subscript : inner) in_subscripts |= is_inside(subscript) ? subscript->axes : 0;
    if (const Index apart = extract_varying(parameters, ~in_subscripts); !apart.empty())
      add_parameters(apart);
    for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
      if (is_inside(inner[dimension])) {
        add_parameters(extract_varying(parameters, inner[dimension]->axes));
      } else {
        subscripts.push_back(
            std::exchange(inner[dimension], axes.emplace_back(fresh_axis(shape[dimension]))));
      }
    }
    next_axis_ = first_axis;

    const Expr value = product_of(promote(graph_.load(ValueId(load->payload), inner), wide_), scales);
    const auto reduced_by = [&](Op op) {
      const Expr term = select(all_of(conditions), value, simple_monoid(op, wide_).identity[0]);
      return add_reduction(op, in_partial(term), axes, own);
    };
    loads_[side] = graph_.load(reduced_by(Op::kAdd), subscripts);
    summed_sides_[side] = true;
    if (!other_may_be_infinite) return;
    const Expr least = graph_.load(reduced_by(Op::kMin), axes);
    const Expr mixes = less_equal(least, 0) & less_equal(0, graph_.load(reduced_by(Op::kMax), axes));
    mixes_signs_[side] = graph_.load(
        bench_.add({.body = {mixes}, .origins = origins_}, name_ + ".mixes_signs", axes), subscripts);
  }

  ValueId add_reduction(Op op, Expr term, const Index& axes, const Index& steps) {
    const Monoid monoid = simple_monoid(op, wide_);
    return bench_.add({.body = {term}, .monoid = monoid, .origins = origins_},
                      fmt::format("{}.early_{}", name_, monoid.name), axes, steps);
  }

  Expr contracted() {
    const uint64_t inner_axes = ~bits_of(outer_);
    const std::vector<Expr> conditions = extract_varying(conditions_, inner_axes);
    std::array<Expr, 2> factors;
    for (const size_t side : {0, 1}) {
      factors[side] = promote(loads_[side], wide_);
      // An infinity times terms of both signs adds up to NaN, and so it must times their sum.
      if (const Expr mixes = mixes_signs_[side]) {
        const Expr is_infinite =
            equal(math("fabs", loads_[1 - side]), real(INFINITY, loads_[1 - side]->dtype));
        factors[side] = masked({logical_not(is_infinite & mixes)}, factors[side]);
      }
    }
    // A weight needs no mask but its own bounds, and then still depends on no more than its subscripts.
    std::vector<Expr> bounds;
    for (size_t dimension = 0; dimension < loads_[1]->operands.size(); ++dimension)
      bounds.push_back(in_range(loads_[1][dimension], graph_.values[loads_[1]->payload].shape[dimension]));
    Node node = product_;
    node.body = {masked(conditions, product_of(factors[0], extract_varying(scales_, inner_axes))) *
                 masked(bench_.is_fixed(loads_[1]) ? bounds : conditions, factors[1])};
    node.monoid = simple_monoid(Op::kAdd, wide_);
    node.factor_type = mixes_signs_[0] || mixes_signs_[1] ? std::nullopt : std::optional(wide_);
    node.allows_tf32 = false;
    const ValueId total =
        bench_.add(std::move(node), name_ + ".product", outer_, concatenated(depth_, steps_));
    return masked(conditions_, product_of(graph_.load(total, outer_), scales_));
  }

  Expr summed_offset() {
    Index constant_over = all_steps_;
    const Index steps = extract_varying(constant_over, offset_->axes);
    const Expr sum = steps.empty() ? offset_ : bench_.store(offset_, name_ + ".offset", origins_, steps);
    return sum * promote(element_count(extents_of(constant_over)), wide_);
  }

  AlgebraWorkbench& bench_;
  Graph& graph_;
  const Node& product_;
  const DType wide_;
  const std::string name_;
  const std::vector<Origin> origins_;
  const Index outer_;
  const Index all_steps_;
  const Index depth_;
  int next_axis_;

  Index steps_;  // Those that are still to be summed.
  std::vector<Expr> loads_;
  std::vector<Expr> scales_;
  std::vector<Expr> conditions_;
  Expr offset_;
  std::array<Expr, 2> mixes_signs_;
  std::array<bool, 2> summed_sides_{};
};

// Rough, and wary of float64, which has no tiles on a GPU and is slow on most of them.
double estimated_us(const Graph& graph, const Node& node, const Target& target, bool is_product) {
  const bool is_double = node.body[0]->dtype == DType::kF64;
  const double cost_of_a_step = is_double    ? (target.is_gpu ? 16 : 8)
                                : is_product ? (target.is_gpu ? 0.2 : 1)
                                             : 4;
  int64_t bytes = graph.max_bytes(node.results[0]);
  for (const ValueId operand : operands_of(node)) bytes += graph.max_bytes(operand);
  return target.launch_us +
         target.microseconds(static_cast<double>(bytes),
                             cost_of_a_step * static_cast<double>(graph.max_evaluations(node)));
}

}  // namespace

std::optional<AlgebraicRewrite> move_sum(AlgebraWorkbench& bench, Node& sum, const Target& target,
                                         int64_t most_bytes) {
  if (sum.kind != NodeKind::kReduce || sum.monoid != simple_monoid(Op::kAdd, DType::kF32))
    return std::nullopt;
  Graph& graph = bench.graph;
  const std::optional<AffineForm> form = bench.as_affine(sum.body[0], DType::kF64);
  if (!form) return std::nullopt;
  const Node& product = bench.product_under(*form);
  const std::array<Expr, 2> loads = bench.as_product(product)->loads;
  if (graph.shape_of(sum).size() + sum.reduced.size() + product.reduced.size() >= kLastScratchAxis ||
      std::ranges::any_of(loads, [](Expr load) { return load->operands.size() > kHighestRank; }))
    return std::nullopt;
  const bool was_narrow =
      (product.allows_tf32 && target.is_gpu) || size_of(product.factor_type.value_or(DType::kF32)) < 4;
  const DType wide = was_narrow ? DType::kF32 : DType::kF64;
  SumMover mover(bench, sum, product, was_narrow ? *bench.as_affine(sum.body[0], wide) : *form, wide);
  const Expr body = mover.run();

  double after_us = 0, steps_after = 0;
  bool fits = true;
  for (const Node& node : bench.added()) {
    if (bench.is_fixed(graph.load(node.results[0], axes_over(graph.shape_of(node))))) continue;
    after_us += estimated_us(graph, node, target, node.factor_type.has_value());
    steps_after += static_cast<double>(graph.max_evaluations(node));
    fits &= graph.max_bytes(node.results[0]) <= most_bytes;
  }
  const double before_us =
      estimated_us(graph, product, target, true) + estimated_us(graph, sum, target, false);
  const auto steps_before = static_cast<double>(graph.max_evaluations(product));
  if (!body || !fits || kLeastGain * after_us > before_us || kLeastGain * steps_after > steps_before) {
    bench.discard();
    return std::nullopt;
  }
  const auto [first, second] = mover.summed_sides();
  const bool has_weights = bench.is_fixed(loads[1]);
  const char* operands = first && second ? "both operands"
                         : !has_weights  ? "an operand"
                         : first         ? "the input"
                                         : "the weights";
  AlgebraicRewrite rewrite{
      product.origins.back(),
      fmt::format("sums {} before {} rather than the result in {}, with {:.0f} times fewer multiply-adds",
                  operands, product.origins.back().op, sum.origins.back().op, steps_before / steps_after),
      steps_before - steps_after};
  sum = {.results = sum.results,
         .body = {promote(body, DType::kF32)},
         .origins = concatenated(form->origins, sum.origins)};
  return rewrite;
}

}  // namespace fusewright
