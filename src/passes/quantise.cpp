#include "passes/quantise.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "ir/arithmetic.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/simplify.h"

namespace fusewright {
namespace {

// Past this depth, 255 * 127 at each step could overflow an int32.
constexpr int64_t kDeepestInt8Sum = 1 << 16;

class Quantiser {
 public:
  explicit Quantiser(Graph& graph) : graph_(graph) {}

  // A value like the loaded one, of elements `change(element, index)`. Gives a load of it.
  Expr changed(const Int8Layer& layer, Expr loaded, DType dtype,
               const std::function<Expr(Expr, const Index&)>& change) {
    const auto source = static_cast<ValueId>(loaded->payload);
    const Shape shape = graph_.values[source].shape;
    const Index axes = axes_over(shape);
    const Expr body = promote(change(graph_.load(source, axes), axes), dtype);
    const ValueId value =
        graph_.add_value({.name = graph_.values[source].name + ".int8", .dtype = dtype, .shape = shape});
    added_.push_back({.results = {value}, .body = {body}, .origins = {{kQuantiseOrigin, layer.name}}});
    return graph_.load(value, loaded->operands);
  }

  // Gives the weight's rounded element at any subscripts.
  std::function<Expr(const Index&)> rounded_weight(const Int8Layer& layer) {
    const Value& weight = graph_.values[layer.weight->payload];
    const uint64_t summed = reduced_axes(graph_, graph_.nodes[layer.node]);
    Shape channels = weight.shape;
    for (size_t each = 0; each < channels.size(); ++each) {
      if ((layer.weight[each]->axes & summed) != 0) channels[each] = 1;
    }
    std::vector<int32_t> channel_of = {0};
    for (size_t each = 0; each < channels.size(); ++each) {
      std::vector<int32_t> longer;
      const int64_t extent = weight.shape[each]->range.high;
      for (const int32_t outer : channel_of) {
        for (int64_t place = 0; place < extent; ++place)
          longer.push_back(static_cast<int32_t>(channels[each] == 1 ? outer : outer * extent + place));
      }
      channel_of = std::move(longer);
    }
    const auto element = [&](size_t index) {
      return static_cast<float>(
          read_as_double(weight.dtype, weight.data.data(), static_cast<int64_t>(index)));
    };
    std::vector<float> scales(max_elements(channels), 1e-30F);
    for (size_t index = 0; index < channel_of.size(); ++index)
      scales[channel_of[index]] = std::max(scales[channel_of[index]], std::abs(element(index)) / 127);
    std::string codes(channel_of.size(), '\0');
    for (size_t index = 0; index < codes.size(); ++index)
      codes[index] = static_cast<char>(std::lrint(element(index) / scales[channel_of[index]]));

    const std::string name = weight.name;
    const ValueId code = graph_.add_value(
        {name + ".codes", ValueKind::kWeight, DType::kI8, weight.shape, {-127, 127}, std::move(codes)});
    const ValueId scale = add_floats(name + ".scales", channels, scales);
    return [=, this](Index index) {
      const Expr integer = promote(graph_.load(code, index), DType::kF32);
      for (size_t each = 0; each < index.size(); ++each) index[each] = channels[each] == 1 ? 0 : index[each];
      return integer * graph_.load(scale, index);
    };
  }

  // Scales are data rather than literals, so that layers of one shape still share a kernel.
  ValueId add_floats(const std::string& name, const Shape& shape, std::span<const float> values) {
    return graph_.add_value({name,
                             ValueKind::kWeight,
                             DType::kF32,
                             shape,
                             {},
                             std::string(reinterpret_cast<const char*>(values.data()), values.size_bytes())});
  }

  void replace_operands(const Int8Layer& layer, Expr activation, Expr weight) {
    std::vector<Expr>& body = graph_.nodes[layer.node].body;
    body = Rewriter().replace(layer.activation, activation).replace(layer.weight, weight)(body);
  }

  void finish() { add_nodes_before_readers(graph_, std::move(added_)); }

 private:
  Graph& graph_;
  std::vector<Node> added_;
};

Expr code_of(Expr scaled, Expr is_signed) {
  const auto number = [](double value) { return real(value, DType::kF32); };
  return clamp(math("rint", scaled), select(is_signed, number(-127), 0), select(is_signed, number(127), 255));
}

double steps_in_range(bool is_signed) { return is_signed ? 254 : 255; }

// `share` is in units of the whole range. A GPU clamps and converts to integers slowly, but adding 1.5 * 2^23
// leaves a number's low byte at the bottom of a float.
Expr quick_code_of(Expr share, bool is_signed) {
  const auto number = [](double value) { return real(value, DType::kF32); };
  const Expr bounded = math("saturate", is_signed ? share + number(0.5) : share);
  return to_bits(bounded * number(steps_in_range(is_signed)) + number(0x1.8p23 - (is_signed ? 127 : 0)),
                 DType::kF32, DType::kU32);
}

// Unsigned codes clamp at zero themselves.
Expr without_relu(const Graph& graph, const Node* producer, Expr loaded) {
  const bool is_relu = producer != nullptr && producer->kind == NodeKind::kMap &&
                       producer->body[0].is(Op::kMax) && producer->body[0][1].is_constant(0);
  return is_relu ? element_at(graph, *producer, loaded)[0] : loaded;
}

// For each image that a convolution reads, the first such layer. If that makes unsigned codes, a residual sum
// reads them too, since storing the image twice would cost what int8 saves.
std::map<int64_t, size_t> first_convolutions(const Graph& graph, std::span<const Int8Layer> layers) {
  std::map<int64_t, size_t> first;
  for (size_t each = 0; each < layers.size(); ++each) {
    if (graph.nodes[layers[each].node].reduced.size() > 1)
      first.emplace(layers[each].activation->payload, each);
  }
  return first;
}

void replace_in_residual_sums(Graph& graph, const std::map<int64_t, Expr>& elements) {
  for (Node& node : graph.nodes) {
    if (node.kind != NodeKind::kMap || !node.body[0].is(Op::kAdd)) continue;
    for (const Expr term : std::vector(node.body[0]->operands)) {
      if (term.is(Op::kLoad) && elements.contains(term->payload) &&
          term->operands == axes_over(graph.shape_of(node)))
        node.body[0] = substitute(node.body[0], term, elements.at(term->payload));
    }
  }
}

// The loaded value's element at its own axes.
Expr own_element(const Graph& graph, Expr loaded) {
  return graph.load(static_cast<ValueId>(loaded->payload), axes_over(graph.values[loaded->payload].shape));
}

struct ScaledInteger {
  Expr integer;
  Expr scale;
};

std::optional<ScaledInteger> as_scaled_integer(Expr expr, uint64_t summed) {
  if (expr.is(Op::kCast) && !is_float(expr[0]->dtype) && expr[0]->range.within({-255, 255}))
    return ScaledInteger{cast(expr[0], DType::kI32), real(1, DType::kF32)};
  if ((expr->axes & summed) == 0) return ScaledInteger{integer(1, DType::kI32), expr};
  if (expr.is(Op::kSelect) && (expr[1].is_constant(0) || expr[2].is_constant(0))) {
    const bool is_first = expr[2].is_constant(0);
    std::optional<ScaledInteger> inner = as_scaled_integer(expr[is_first ? 1 : 2], summed);
    if (inner) inner->integer = select(is_first ? expr[0] : logical_not(expr[0]), inner->integer, 0);
    return inner;
  }
  if (!expr.is(Op::kMul)) return std::nullopt;
  const auto a = as_scaled_integer(expr[0], summed);
  const auto b = as_scaled_integer(expr[1], summed);
  return a && b ? std::optional(ScaledInteger{a->integer * b->integer, a->scale * b->scale}) : std::nullopt;
}

// Splits each node that has an entry in `bodies` into an integer sum and its scaling, if that body allows.
std::vector<std::string> sum_integers(Graph& graph, const std::vector<std::pair<size_t, Expr>>& bodies) {
  std::vector<std::string> names;
  std::vector<Node> sums;
  for (const auto& [place, body] : bodies) {
    Node& node = graph.nodes[place];
    const auto parts = as_scaled_integer(body, reduced_axes(graph, node));
    const int64_t limit = INT32_MAX / std::max<int64_t>(max_elements(node.reduced), 1);
    if (!parts || !parts->integer->reads_memory || !parts->integer->range.within({-limit, limit})) continue;
    names.push_back(layer_name(graph, node));
    const Shape shape = graph.shape_of(node);
    const ValueId total =
        graph.add_value({.name = names.back() + ".int32", .dtype = DType::kI32, .shape = shape});
    sums.push_back({.kind = NodeKind::kReduce,
                    .results = {total},
                    .body = {parts->integer},
                    .reduced = node.reduced,
                    .monoid = simple_monoid(Op::kAdd, DType::kI32),
                    .factor_type = DType::kI8,
                    .origins = node.origins});
    node = {.results = node.results,
            .body = {promote(graph.load(total, axes_over(shape)), DType::kF32) * parts->scale},
            .origins = node.origins};
  }
  add_nodes_before_readers(graph, std::move(sums));
  return names;
}

}  // namespace

std::vector<Int8Layer> find_int8_layers(Graph& graph) {
  remove_dead_nodes(graph);
  const std::vector<bool> fixed = fixed_values(graph);
  std::vector<Int8Layer> layers;
  for (const Product& product : find_products(graph)) {
    const Node& node = graph.nodes[product.node];
    const size_t weight = graph.values[product.operand(0)].data.empty() ? 1 : 0;
    if (!graph.values[product.operand(weight)].data.empty() && !fixed[product.operand(1 - weight)] &&
        max_elements(node.reduced) <= kDeepestInt8Sum) {
      layers.push_back(
          {layer_name(graph, node), product.node, product.loads[1 - weight], product.loads[weight]});
    }
  }
  return layers;
}

void quantise_layers(Graph& graph, std::span<const Int8Layer> layers,
                     std::span<const std::optional<Int8Range>> ranges) {
  Quantiser quantiser(graph);
  const std::map<int64_t, size_t> first = first_convolutions(graph, layers);
  std::map<int64_t, Expr> residuals;
  const std::vector<const Node*> producers = producers_of_values(graph);
  std::vector<ValueId> results;
  std::unordered_map<int64_t, ValueId> scales_of;  // Layers that read one activation share its codes.
  for (size_t each = 0; each < layers.size(); ++each) {
    if (!ranges[each]) continue;
    const Int8Layer& layer = layers[each];
    const float scale = ranges[each]->scale();
    const bool is_signed = ranges[each]->is_signed;
    if (!scales_of.contains(layer.activation->payload))
      scales_of[layer.activation->payload] = quantiser.add_floats(
          layer.name + ".scale", {2},
          std::array{scale, static_cast<float>(1 / (scale * steps_in_range(is_signed)))});
    const ValueId scales = scales_of[layer.activation->payload];
    const Expr code = quantiser.changed(
        layer, layer.activation, is_signed ? DType::kI8 : DType::kU8, [&](Expr x, const Index&) {
          const Expr source = is_signed ? x : without_relu(graph, producers[x->payload], x);
          return quick_code_of(source * graph.load(scales, {1}), is_signed);
        });
    if (const auto found = first.find(layer.activation->payload);
        found != first.end() && found->second == each && !is_signed)
      residuals[found->first] = promote(own_element(graph, code), DType::kF32) * graph.load(scales, {0});
    quantiser.replace_operands(layer, promote(code, DType::kF32) * graph.load(scales, {0}),
                               quantiser.rounded_weight(layer)(layer.weight->operands));
    results.push_back(graph.nodes[layer.node].results[0]);
  }
  replace_in_residual_sums(graph, residuals);
  quantiser.finish();
  std::vector<std::pair<size_t, Expr>> bodies;
  for (size_t each = 0; each < graph.nodes.size(); ++each) {
    if (std::ranges::count(results, graph.nodes[each].results[0]) > 0)
      bodies.emplace_back(each, graph.nodes[each].body[0]);
  }
  sum_integers(graph, bodies);
}

ValueId simulate_int8_layers(Graph& graph, std::span<const Int8Layer> layers, const std::string& input_name) {
  const ValueId choices =
      graph.add_value({input_name, ValueKind::kInput, DType::kF32, {std::ssize(layers), 2}});
  Quantiser quantiser(graph);
  const std::map<int64_t, size_t> first = first_convolutions(graph, layers);
  std::map<int64_t, Expr> residuals;
  for (int64_t each = 0; each < std::ssize(layers); ++each) {
    const Int8Layer& layer = layers[each];
    const Expr scale = graph.load(choices, {each, 0});
    const Expr activation =
        quantiser.changed(layer, layer.activation, DType::kF32, [&](Expr x, const Index&) {
          return select(less(0, scale), code_of(x / scale, less(0, graph.load(choices, {each, 1}))) * scale,
                        x);
        });
    if (const auto found = first.find(layer.activation->payload);
        found != first.end() && std::cmp_equal(found->second, each)) {
      residuals[found->first] = select(less(0, graph.load(choices, {each, 1})),
                                       own_element(graph, layer.activation), own_element(graph, activation));
    }
    const auto rounded = quantiser.rounded_weight(layer);
    const Expr weight = quantiser.changed(
        layer, layer.weight, DType::kF32,
        [&](Expr exact, const Index& index) { return select(less(0, scale), rounded(index), exact); });
    quantiser.replace_operands(layer, activation, weight);
  }
  replace_in_residual_sums(graph, residuals);
  quantiser.finish();
  return choices;
}

std::vector<std::string> use_integer_products(Graph& graph) {
  remove_dead_nodes(graph);
  const std::vector<Product> products = find_products(graph);
  const std::vector<const Node*> producers = producers_of_values(graph);
  std::vector<std::pair<size_t, Expr>> bodies;
  for (const Product& product : products) {
    Rewriter inlined;
    for (const Expr loaded : product.loads) {
      const Node* map = producers[loaded->payload];
      if (map != nullptr && map->kind == NodeKind::kMap)
        inlined.replace(loaded, element_at(graph, *map, loaded));
    }
    bodies.emplace_back(product.node, inlined(graph.nodes[product.node].body[0]));
  }
  return sum_integers(graph, bodies);
}

}  // namespace fusewright
