#include "passes/moments.h"

#include <algorithm>
#include <utility>

#include "import/ops/movement.h"
#include "import/ops/reductions.h"
#include "ir/rewrite.h"
#include "passes/concatenations.h"
#include "passes/products.h"

namespace fusewright {
namespace {

enum MomentsResult { kCount, kRoughMean, kMeanCorrection, kSquaredDeviations };

// Scales and shifts are worth storing only if each serves this many elements.
constexpr int64_t kFewestElementsPerScale = 16;

bool finds_moments(const Node& node) { return node.kind == NodeKind::kReduce && is_moments(node.monoid); }

ValueId source_of(const Node& moments) { return operands_of(moments).at(0); }

ReducedDimensions dimensions_of(const Shape& kept, const Shape& source) {
  std::vector<int64_t> dimensions;
  for (int64_t each = 0; each < std::ssize(kept); ++each) {
    if (kept[each] == 1) dimensions.push_back(each);
  }
  return {source, dimensions};
}

Moments chained(Builder& builder, const ReducedDimensions& over, ValueId source) {
  const DType dtype = compute_type(builder.dtype(source));
  const auto at = std::bind_front(&Builder::at, &builder);
  if (const auto length = chunk_length(builder, over)) {
    const Chunks chunks = in_chunks(builder, over, source, *length);
    const Moments parts = chained(builder, chunks.within, chunks.source);
    const Moments between = chained(builder, chunks.across, parts.mean);
    const ValueId within =
        reduced(builder, chunks.across, Op::kAdd, dtype, std::bind_front(at, parts.squared_deviations));
    const ValueId total = builder.map(chunks.across.kept(), dtype, [&](const Index& index) {
      return at(within, index) + at(between.squared_deviations, index) * *length;
    });
    const auto kept = [&](ValueId value) { return reshaped(builder, value, over.kept()); };
    return {kept(between.mean), kept(total), kept(between.rough_mean), kept(between.mean_correction)};
  }
  // The deviations from a first mean add up to its error, which matters when the data is far from zero.
  const Expr count = promote(over.count(), dtype);
  const auto per_row = std::bind_front(&Builder::map, &builder, over.kept(), dtype);
  const ValueId total = reduced(builder, over, Op::kAdd, dtype, std::bind_front(at, source));
  const ValueId rough = per_row([&](const Index& index) { return at(total, index) / count; });
  const auto deviation = [&](const Index& index) { return at(source, index) - at(rough, index); };
  const ValueId excess = reduced(builder, over, Op::kAdd, dtype, deviation);
  const ValueId squares = reduced(builder, over, Op::kAdd, dtype,
                                  [&](const Index& index) { return deviation(index) * deviation(index); });
  const ValueId correction = per_row([&](const Index& index) { return at(excess, index) / count; });
  return completed_moments(builder, over, rough, correction, per_row([&](const Index& index) {
                             return maximum(at(squares, index) - at(excess, index) * at(correction, index),
                                            0);
                           }));
}

// Calls `make` for each node that finds moments. If that gives some, the node's results become copies of
// them.
void replace_moments(Graph& graph, Builder builder,
                     const std::function<std::optional<Moments>(Builder&, const Node&)>& make) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (finds_moments(node))
      builder.begin(graph.values[node.results[0]].name + ".moments", node.origins.back());
    const std::optional<Moments> made = finds_moments(node) ? make(builder, node) : std::nullopt;
    if (!made) {
      graph.nodes.push_back(std::move(node));
      continue;
    }
    for (const auto& [result, value] : {std::pair{kRoughMean, made->rough_mean},
                                        {kMeanCorrection, made->mean_correction},
                                        {kSquaredDeviations, made->squared_deviations}}) {
      graph.nodes.push_back({.results = {node.results[result]},
                             .body = {graph.load(value, axes_over(graph.shape_of(node)))},
                             .origins = node.origins});
    }
  }
}

// For each value, the concatenation that makes it and stays stored.
std::vector<std::optional<Concatenation>> stored_concatenations(const Graph& graph) {
  std::vector<std::optional<Concatenation>> found(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (graph.values[node.results[0]].stays_stored) found[node.results[0]] = as_concatenation(graph, node);
  }
  return found;
}

// The factor of `x`, if the expression is affine in it.
std::optional<Expr> slope_in(Expr expr, Expr x) {
  const auto has_x = [&](Expr part) { return std::ranges::count(post_order(part), x) > 0; };
  if (expr == x) return real(1, x->dtype);
  if (expr->operands.size() != 2 || has_x(expr[0]) == has_x(expr[1])) return std::nullopt;
  const size_t side = has_x(expr[0]) ? 0 : 1;
  const std::optional<Expr> slope = slope_in(expr[side], x);
  if (!slope || expr.is(Op::kAdd) || (expr.is(Op::kSub) && side == 0)) return slope;
  return expr.is(Op::kMul) ? std::optional(*slope * expr[1 - side]) : std::nullopt;
}

// Adds the Maps that store the scale and the shift to `added`.
void fold_normalisation(Graph& graph, Node& node, std::vector<Node>& added) {
  const Value result = graph.values[node.results[0]];
  const Expr x = std::ranges::max(find_all(Op::kLoad, node.body), {}, [&](Expr loaded) {
    return max_elements(graph.values[loaded->payload].shape);
  });
  const std::optional<Expr> slope = slope_in(node.body[0], x);
  if (!slope) return;
  const Expr shift = substitute(node.body[0], x, real(0, x->dtype));
  Shape shape = result.shape;
  for (size_t each = 0; each < shape.size(); ++each) {
    if ((shift->axes >> each & 1) == 0) shape[each] = 1;
  }
  if (max_elements(shape) * kFewestElementsPerScale > max_elements(result.shape)) return;
  const auto stored = [&](Expr element, const char* suffix) {
    const ValueId value = graph.add_value(
        {.name = result.name + suffix, .dtype = element->dtype, .shape = shape, .stays_stored = true});
    added.push_back({.results = {value}, .body = {element}, .origins = node.origins});
    return graph.load(value, axes_over(shape));
  };
  const Expr scale = stored(*slope, ".scale");
  node.body = {x * scale + stored(shift, ".shift")};
}

// The dimension must be one that the moments keep.
bool distributes(const Graph& graph, const Node& node, const std::optional<Concatenation>& source) {
  return source && graph.shape_of(node)[source->dimension] != 1 &&
         std::ranges::none_of(source->parts,
                              [&](ValueId part) { return graph.values[part].shape[source->dimension] == 1; });
}

}  // namespace

void distribute_moments(Graph& graph) {
  const std::vector<std::optional<Concatenation>> concatenations = stored_concatenations(graph);
  const std::function<Moments(Builder&, const Shape&, ValueId, int)> of_value =
      [&](Builder& builder, Shape kept, ValueId source, int dimension) -> Moments {
    kept[dimension] = builder.shape(source)[dimension];
    const ReducedDimensions over = dimensions_of(kept, builder.shape(source));
    const std::optional<Concatenation>& parts = concatenations[source];
    if (!parts || parts->dimension != dimension) return moments(builder, over, source);
    std::vector<Moments> of_parts;
    for (const ValueId part : parts->parts) of_parts.push_back(of_value(builder, kept, part, dimension));
    const auto together = [&](ValueId Moments::* field) {
      std::vector<ValueId> values;
      for (const Moments& each : of_parts) values.push_back(each.*field);
      return joined(builder, values, dimension, kept, builder.dtype(values[0]));
    };
    return {-1, together(&Moments::squared_deviations), together(&Moments::rough_mean),
            together(&Moments::mean_correction)};
  };
  replace_moments(graph, Builder(graph), [&](Builder& builder, const Node& node) -> std::optional<Moments> {
    const std::optional<Concatenation>& source = concatenations[source_of(node)];
    if (!distributes(graph, node, source)) return std::nullopt;
    return of_value(builder, graph.shape_of(node), source_of(node), source->dimension);
  });
}

void fold_normalisations(Graph& graph) {
  const std::vector<std::optional<Concatenation>> concatenations = stored_concatenations(graph);
  std::vector<bool> is_found_apart(graph.values.size());
  std::vector<Node> added;
  for (Node& node : graph.nodes) {
    if (finds_moments(node)) {
      is_found_apart[node.results[kRoughMean]] =
          node.summarises_tiles || distributes(graph, node, concatenations[source_of(node)]);
    }
    const auto is_apart = [&](ValueId operand) { return is_found_apart[operand]; };
    if (node.kind == NodeKind::kMap && std::ranges::any_of(operands_of(node), is_apart))
      fold_normalisation(graph, node, added);
  }
  add_nodes_before_readers(graph, std::move(added));
}

void chain_moments(Graph& graph, const Target& target) {
  replace_moments(graph, Builder(graph, target.longest_whole_row()),
                  [&](Builder& builder, const Node& node) -> std::optional<Moments> {
                    if (node.summarises_tiles) return std::nullopt;
                    const ValueId source = source_of(node);
                    return chained(builder, dimensions_of(graph.shape_of(node), builder.shape(source)),
                                   source);
                  });
}

}  // namespace fusewright
