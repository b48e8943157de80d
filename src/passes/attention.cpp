#include "passes/attention.h"

#include <algorithm>
#include <set>

#include "ir/arithmetic.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/packed_masks.h"
#include "passes/simplify.h"
#include "passes/softmax_scores.h"

namespace fusewright {
namespace {

constexpr int64_t kLongestAttention = 1 << 30;
constexpr size_t kLargestScore = 400;

bool is_16_bit_float(DType dtype) { return dtype == DType::kF16 || dtype == DType::kBF16; }

bool lies_in_pieces(Expr offset, Expr along) {
  const Expr start = offset - along;
  return !offset->reads_memory && !start.depends_on(along) && divide_exactly(start, kElementsPerPiece);
}

// A factor of one of the two matmuls: a constant times a load.
struct ScaledLoad {
  Expr load;
  Expr scale;
};

// One attempt to see a matmul as the end of an attention, either in 16 bits or split.
class AttentionMatcher {
 public:
  AttentionMatcher(Graph& graph, const MapReader& maps, const std::vector<const Node*>& only_readers,
                   bool keeps_roundings, bool splits)
      : graph_(graph),
        maps_(maps),
        only_readers_(only_readers),
        keeps_roundings_(keeps_roundings),
        splits_(splits) {}

  // The copies of operands that it needs, and then the Attention node. Nothing if there is no match.
  std::vector<Node> match(const Node& last, const Matmul& mixing) {
    const std::optional<Index> index = lay_out(graph_.shape_of(last), mixing);
    if (!index) return {};
    Rewriter in_form;
    in_form.replace(mixing.axes, *index).replace(mixing.step, found_.key());
    const std::optional<SoftmaxScores> softmax = softmax_scores(maps_, in_form(mixing.left), found_.key());
    if (!softmax || post_order(softmax->scores).size() > kLargestScore) return {};
    const ValueId result = follow_result(last.results[0], *index);
    const bool narrows_weights = is_16_bit_float(mixing.factor_type);
    if (keeps_roundings_ && (softmax->is_rounded || !narrows_weights)) return {};
    // Rounding the weights costs no more than rounding the result to the same type does.
    element_ = narrows_weights ? mixing.factor_type : graph_.values[result].dtype;
    if (splits_ ? element_ != DType::kF32 || softmax->is_rounded : !is_16_bit_float(element_)) return {};

    for (const Expr products : find_all(Op::kLoad, {&softmax->scores, 1})) {
      const std::optional<Matmul> scoring = scoring_behind(products);
      if (!scoring || (splits_ && scoring->factor_type != DType::kF32)) continue;
      const Expr score = substitute(softmax->scores, products, AttentionForm::product());
      const auto origins = origins_between(*maps_.producer(products), last, score);
      if (!origins) continue;
      found_.has_narrow_scores = is_16_bit_float(scoring->factor_type);
      const ScaledLoad queries = operand(scoring->left, scoring->factor_type, found_.row(), found_.feature());
      const ScaledLoad keys = operand(scoring->right, scoring->factor_type, found_.key(), found_.feature());
      const ScaledLoad values =
          operand(in_form(mixing.right), mixing.factor_type, found_.key(), found_.column());
      if (!queries.load || !keys.load || !values.load) return {};
      found_.queries = queries.load;
      found_.key_features = keys.load;
      found_.values = values.load;
      found_.score = simplified_score(substitute(score, AttentionForm::product(),
                                                 AttentionForm::product() * (queries.scale * keys.scale)),
                                      found_.key());
      found_.score = with_packed_masks(graph_, found_, added_);
      found_.gives_zeros = softmax->gives_zeros;
      for (Node& copy : added_) copy.origins.emplace_back(origins->back()).op = "copy";
      added_.push_back(found_.as_node(result));
      added_.back().origins = *origins;
      return std::move(added_);
    }
    return {};
  }

 private:
  bool is_head_size(Expr size) const {
    const int64_t count = size.as_integer().value_or(0);
    return count > 0 && count <= (splits_ ? kWidestSplitHead : kWidestHead) && count % kElementsPerPiece == 0;
  }

  // Gives each dimension of the matmul's result its part, and gives the result's subscripts.
  std::optional<Index> lay_out(const Shape& shape, const Matmul& mixing) {
    int row = -1;
    int column = -1;
    for (int dimension = 0; dimension < std::ssize(shape); ++dimension) {
      const bool in_weights = mixing.left.depends_on(mixing.axes[dimension]);
      if (in_weights != mixing.right.depends_on(mixing.axes[dimension]))
        (in_weights ? row : column) = dimension;
    }
    if (column != std::ssize(shape) - 1 || column < 0 || !is_head_size(shape[column])) return std::nullopt;
    Shape batches = shape;
    batches[column] = 1;
    if (row >= 0) batches[row] = 1;
    found_.batches = element_count(batches);
    found_.rows = row >= 0 ? shape[row] : 1;
    found_.keys = mixing.step[0];
    found_.columns = shape[column];
    const bool has_keys = found_.keys->range.low > 0 || found_.keys == found_.rows;
    if (!has_keys ||
        std::max(found_.keys->range.high, max_elements(shape) / kElementsPerPiece) > kLongestAttention)
      return std::nullopt;
    if (splits_ && std::min(found_.rows->range.high, found_.keys->range.high) < kShortestSplitAttention)
      return std::nullopt;
    Index index = unflatten(found_.batch(), batches);
    index[column] = found_.column();
    if (row >= 0) index[row] = found_.row();
    return index;
  }

  // Goes on through the casts, reshapes and transposes that alone read the result, so that it is stored once,
  // narrow and in its final order.
  ValueId follow_result(ValueId value, Index index) {
    ValueId chosen = value;
    found_.position = flatten(index, graph_.values[value].shape);
    for (const Node* map = nullptr; (map = only_readers_[value]) != nullptr && map->kind == NodeKind::kMap;) {
      const Value& from = graph_.values[value];
      const Value& to = graph_.values[map->results[0]];
      const bool rounds = map->body[0].is(Op::kRound) && map->body[0]->stored == to.dtype;
      const Expr moved = rounds ? map->body[0][0] : map->body[0];
      const bool may_convert =
          to.dtype == from.dtype || (!splits_ && from.dtype == DType::kF32 && is_16_bit_float(to.dtype));
      if (!moved.is(Op::kLoad) || moved->payload != value || !may_convert ||
          element_count(from.shape) != element_count(to.shape)) {
        break;
      }
      const Index axes = axes_over(to.shape);
      if (flatten(moved->operands, from.shape) == flatten(axes, to.shape)) {
        index = unflatten(flatten(index, from.shape), to.shape);
      } else if (std::ranges::is_permutation(moved->operands, axes)) {
        index = Rewriter().replace(moved->operands, index)(axes);
      } else {
        break;
      }
      value = map->results[0];
      if (!lies_in_pieces(flatten(index, to.shape), found_.column())) continue;
      chosen = value;
      found_.position = flatten(index, to.shape);
    }
    return chosen;
  }

  // The matmul that the load reads, with the queries on the left.
  std::optional<Matmul> scoring_behind(Expr products) {
    const Node* node = maps_.producer(products);
    std::optional<Matmul> found = node != nullptr ? as_matmul(graph_, *node) : std::nullopt;
    if (!found || !is_head_size(found->step[0])) return std::nullopt;
    found_.depth = found->step[0];
    Rewriter in_form;
    in_form.replace(found->axes, products->operands).replace(found->step, found_.feature());
    found->left = in_form(found->left);
    found->right = in_form(found->right);
    if (found->left.depends_on(found_.key())) std::swap(found->left, found->right);
    const bool separates = !found->left.depends_on(found_.key()) && !found->right.depends_on(found_.row());
    return separates && found->right.depends_on(found_.key()) ? found : std::nullopt;
  }

  // Of the nodes from one matmul to the other, unless something else needs what they make.
  std::optional<std::vector<Origin>> origins_between(const Node& first, const Node& last, Expr score) const {
    std::set<int64_t> derived = {first.results[0]};
    const auto is_derived = [&](int64_t value) { return derived.contains(value); };
    std::vector<Origin> origins = first.origins;
    for (const Node* node = &first + 1; node != graph_.nodes.data() + graph_.nodes.size(); ++node) {
      if (node == &last || std::ranges::none_of(operands_of(*node), is_derived)) continue;
      if (node > &last || node->call.has_effects) return std::nullopt;
      derived.insert(node->results.begin(), node->results.end());
      merge_origins(origins, node->origins);
    }
    if (std::ranges::any_of(graph_.outputs, is_derived, &GraphOutput::value) ||
        std::ranges::any_of(find_all(Op::kLoad, {&score, 1}), is_derived,
                            [](Expr each) { return each->payload; })) {
      return std::nullopt;
    }
    merge_origins(origins, last.origins);
    origins.push_back(last.origins.back());
    origins.back().op = "attention";
    return origins;
  }

  // The ways to write a factor, from the nearest to the one furthest back through moves and constant factors.
  std::vector<ScaledLoad> sources_of(Expr factor, bool may_scale) const {
    std::vector<ScaledLoad> sources;
    for (Expr scale = real(1, DType::kF32); factor;) {
      const Expr by = factor.is(Op::kMul) || factor.is(Op::kDiv) ? maps_.opened(factor[1]) : factor;
      if (factor.is(Op::kLoad)) {
        sources.push_back({factor, scale});
        factor = maps_.inside(factor);
      } else if (may_scale && by != factor && by.is(Op::kConstant)) {
        scale = binary(factor->op, scale, by);
        factor = factor[0];
      } else {
        break;
      }
    }
    return sources;
  }

  bool has_even_rows(Expr load, Expr row, Expr along) const {
    const Expr offset = flatten(load->operands, graph_.values[load->payload].shape);
    if (!lies_in_pieces(offset, along)) return false;
    const Expr start = substitute(offset - along, row, 0);
    const Expr stride = substitute(offset - along, row, 1) - start;
    return stride->axes == 0 && offset == start + row * stride + along &&
           (row == 0 || stride->range.low >= 0) && (row == 0 || stride != 0) &&
           (start - substitute(start, found_.batch(), 0))->range.low >= 0;
  }

  ValueId add_copy(Expr loaded, const Shape& shape) {
    const ValueId copy = graph_.add_value(
        {.name = graph_.values[loaded->payload].name + ".rows", .dtype = element_, .shape = shape});
    added_.push_back({.results = {copy}, .body = {loaded}});
    return copy;
  }

  // Reads a factor where it already lies in rows of the right type, or else from a copy.
  ScaledLoad operand(Expr factor, DType factor_type, Expr row, Expr along) {
    std::vector<ScaledLoad> sources = sources_of(factor, along == found_.feature());
    std::erase_if(sources, [&](const ScaledLoad& source) {
      return source.load->stored != element_ &&
             (factor_type != element_ || source.load->stored != DType::kF32);
    });
    std::ranges::reverse(sources);
    for (const auto& [loaded, scale] : sources) {
      if (!has_even_rows(loaded, row, along)) continue;
      if (loaded->stored == element_) return {loaded, scale};
      // In the source's own order, the copy joins the kernel that makes the source.
      const Shape shape = graph_.values[loaded->payload].shape;
      const ValueId copy =
          add_copy(graph_.load(static_cast<ValueId>(loaded->payload), axes_over(shape)), shape);
      return {graph_.load(copy, loaded->operands), scale};
    }
    if (sources.empty()) return {};
    const Index index = {found_.batch(), row, along};
    const Shape shape = {found_.batches, row == 0 ? 1 : row[0], along[0]};
    return {graph_.load(add_copy(substitute(sources[0].load, index, axes_over(shape)), shape), index),
            sources[0].scale};
  }

  Graph& graph_;
  const MapReader& maps_;
  const std::vector<const Node*>& only_readers_;
  const bool keeps_roundings_;
  const bool splits_;
  Attention found_;
  DType element_ = DType::kF32;
  std::vector<Node> added_;
};

// For each value that is no output and has just one reader, that reader.
std::vector<const Node*> only_readers_of_values(const Graph& graph) {
  std::vector<const Node*> readers(graph.values.size());
  std::vector<int> uses(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId operand : operands_of(node)) readers[operand] = uses[operand]++ == 0 ? &node : nullptr;
  }
  for (const GraphOutput& output : graph.outputs) readers[output.value] = nullptr;
  return readers;
}

// A result that only a 16-bit matmul reads is stored as that matmul wants it.
void narrow_result(Graph& graph, const Node& attention, const Node* reader) {
  const ValueId result = attention.results[0];
  const std::optional<Matmul> next = reader != nullptr ? as_matmul(graph, *reader) : std::nullopt;
  if (!next || !is_16_bit_float(next->factor_type) ||
      next->factor_type != Attention::of(attention).values->stored)
    return;
  graph.values[result].dtype = next->factor_type;
  std::vector<Expr>& body = graph.nodes[reader - graph.nodes.data()].body;
  body = Rewriter([&](Expr expr, const Index& index) {
    return expr.is(Op::kLoad) && expr->payload == result ? graph.load(result, index) : Expr();
  })(body);
}

// Replaces the first attention that ends at or after the node numbered `first`, and gives the next number.
size_t replace_next_attention(Graph& graph, size_t first, bool keeps_roundings) {
  const MapReader maps(graph);
  const std::vector<const Node*> only_readers = only_readers_of_values(graph);
  for (size_t each = first; each < graph.nodes.size(); ++each) {
    std::optional<Matmul> mixing = as_matmul(graph, graph.nodes[each]);
    for (int attempt = 0; attempt < 4 && mixing; ++attempt, std::swap(mixing->left, mixing->right)) {
      const std::vector<Node> nodes =
          AttentionMatcher(graph, maps, only_readers, keeps_roundings, attempt >= 2)
              .match(graph.nodes[each], *mixing);
      if (nodes.empty()) continue;
      narrow_result(graph, nodes.back(), only_readers[nodes.back().results[0]]);
      const auto place = std::ranges::find(graph.nodes, nodes.back().results, &Node::results);
      graph.nodes.insert(graph.nodes.erase(place), nodes.begin(), nodes.end());
      return each + 1;
    }
  }
  return graph.nodes.size();
}

}  // namespace

void find_attention(Graph& graph, bool keeps_roundings) {
  for (size_t next = 0; next < graph.nodes.size();)
    next = replace_next_attention(graph, next, keeps_roundings);
  remove_dead_nodes(graph);
}

Sweeps sweeps_of_attention(const Node& node) {
  const Attention attention = Attention::of(node);
  Reduction reduction{{attention.describe()}, attention.expressions(), {Attention::mean()}};
  return {
      .rows = attention.batches * attention.rows * attention.columns,
      .columns = attention.keys,
      .reductions = {std::move(reduction)},
      .stores = {{node.results[0], attention.position, select(attention.gives_zeros, 0, Attention::mean())}}};
}

Attention attention_of(const Group& group) {
  return Attention::of(*group.attention, group.sweeps.reductions[0].operands);
}

}  // namespace fusewright
