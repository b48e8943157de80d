#include "passes/algebra/folded_scales.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/arithmetic.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/products.h"

namespace fusewright {
namespace {

// A prepared number must serve this many elements to be worth its memory.
constexpr int64_t kLeastReuse = 16;

bool only_moves(const Node* node) {
  return node != nullptr && node->kind == NodeKind::kMap && node->body[0].is(Op::kLoad);
}

}  // namespace

std::optional<AlgebraicRewrite> fold_steps_after(AlgebraWorkbench& bench, Node& map) {
  const std::optional<AffineForm> form = map.kind == NodeKind::kMap && !only_moves(&map)
                                             ? bench.as_affine(map.body[0], DType::kF32)
                                             : std::nullopt;
  if (!form || !form->offset || !form->conditions.empty()) return std::nullopt;
  const std::vector<Expr> terms = {product_of(real(1, DType::kF32), form->scales), form->offset};
  const auto is_small_and_fixed = [&](Expr term) {
    return bench.is_fixed(term) &&
           kLeastReuse * max_elements(extents_of(axes_in({term}))) <= max_elements(bench.graph.shape_of(map));
  };
  if (find_all(Op::kLoad, terms).size() <= terms.size() || !std::ranges::all_of(terms, is_small_and_fixed))
    return std::nullopt;

  const Origin own = map.origins.back();
  const Origin product = bench.product_under(*form).origins.back();
  const std::string name = bench.graph.values[map.results[0]].name;
  const Expr scale = terms[0]->reads_memory ? bench.store(terms[0], name + ".scale", {own}) : terms[0];
  map.body = {form->load * scale + bench.store(terms[1], name + ".shift", {own})};
  map.origins = concatenated(form->origins, map.origins);
  return AlgebraicRewrite{
      product,
      fmt::format("folds the steps from {} to {} into one prepared scale and shift", product.op, own.op)};
}

std::optional<AlgebraicRewrite> fold_scale_before(AlgebraWorkbench& bench, Node& product) {
  Graph& graph = bench.graph;
  const std::optional<MaskedProduct> parts = bench.as_product(product);
  if (!parts || bench.is_fixed(parts->loads[0]) || !bench.is_fixed(parts->loads[1])) return std::nullopt;
  const Expr weight = parts->loads[1];
  const auto made_by = [&](Expr load) {
    return bench.has_one_reader(ValueId(load->payload)) ? bench.producer(ValueId(load->payload)) : nullptr;
  };
  // Weights that are computed may be decoded from something narrower.
  Expr source = weight;
  while (only_moves(bench.producer(ValueId(source->payload))))
    source = bench.producer(ValueId(source->payload))->body[0];
  const Value weights = graph.values[weight->payload];
  if (source->stored != DType::kF32 || bench.producer(ValueId(source->payload)) != nullptr ||
      graph.max_evaluations(product) < kLeastReuse * max_elements(weights.shape) ||
      std::ranges::count(find_all(Op::kLoad, product.body), weight) == 0)
    return std::nullopt;

  Expr input = parts->loads[0];
  while (only_moves(made_by(input))) input = element_at(graph, *made_by(input), input);
  const Node* map = made_by(input);
  if (map == nullptr || map->kind != NodeKind::kMap) return std::nullopt;
  const Expr step = element_at(graph, *map, input);
  if (!step.is(Op::kMul) && !step.is(Op::kDiv)) return std::nullopt;
  const size_t side = step.is(Op::kMul) && bench.is_fixed(step[0]) ? 1 : 0;
  const Expr unscaled = step[side], scale = step[1 - side];
  // Where the input is computed anyway, one more multiplication there costs nothing.
  const Node* earlier = unscaled.is(Op::kLoad) ? made_by(unscaled) : map;
  const auto is_a_subscript = [&](Expr each) { return std::ranges::count(weight->operands, each) == 1; };
  if ((earlier != nullptr && earlier->kind == NodeKind::kMap && !only_moves(earlier)) ||
      !bench.is_fixed(scale) || !std::ranges::all_of(axes_in({scale}), is_a_subscript))
    return std::nullopt;

  const Index element = axes_over(weights.shape);
  Rewriter in_weights;
  for (size_t dimension = 0; dimension < element.size(); ++dimension) {
    if (weight[dimension].is(Op::kAxis)) in_weights.replace(weight[dimension], element[dimension]);
  }
  const Expr scaled = binary(step->op, graph.load(ValueId(weight->payload), element), in_weights(scale));
  const ValueId folded =
      bench.add({.body = {scaled}, .origins = map->origins}, weights.name + ".scaled", element);
  product.body = Rewriter()
                     .replace(parts->loads[0], unscaled)
                     .replace(weight, graph.load(folded, weight->operands))(product.body);
  return AlgebraicRewrite{product.origins.back(),
                          fmt::format("folds the {} before {} into its weights", map->origins.back().op,
                                      product.origins.back().op)};
}

}  // namespace fusewright
