#include "passes/channels_last.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "ir/arithmetic.h"
#include "ir/polynomial.h"
#include "ir/reordering.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/products.h"

namespace fusewright {
namespace {

constexpr int kChannelsInVector = 8;

Expr elements_after(size_t dimension, const Shape& shape) {
  return element_count({shape.begin() + static_cast<int64_t>(dimension) + 1, shape.end()});
}

bool is_image(const Value& value) {
  return value.shape.size() > 2 && divide_exactly(value.shape[1], kChannelsInVector) &&
         elements_after(1, value.shape) != 1;
}

// Images that are made from one another element by element, or window by window, share an order.
class ImageFamilies {
 public:
  ImageFamilies(const Graph& graph, const std::vector<bool>& is_convolved)
      : graph_(graph), is_convolved_(is_convolved), heads_(graph.values.size()), facts_(graph.values.size()) {
    std::iota(heads_.begin(), heads_.end(), 0);
    const std::vector<bool> fixed = fixed_values(graph);
    for (const Node& node : graph.nodes) {
      for (const View& view : node.call.operands) facts_[view.value].keeps_order = true;
      for (const Expr loaded : find_all(Op::kLoad, node.body)) {
        if (!fixed[loaded->payload] && is_image(graph.values[loaded->payload])) note_read(node, loaded);
      }
      for (const ValueId result : node.results) {
        facts_[result].is_convolved = is_convolved[result];
        facts_[result].keeps_order |= node.kind != NodeKind::kMap && node.kind != NodeKind::kReduce;
      }
    }
    for (ValueId value = 0; value < std::ssize(facts_); ++value) {
      const Facts own = facts_[value];
      Facts& shared = facts_[head_of(value)];
      shared.is_convolved |= own.is_convolved;
      shared.feeds_convolution |= own.feeds_convolution;
      shared.keeps_order |= own.keeps_order;
    }
  }

  bool wants_channels_last(ValueId value) {
    const Facts& shared = facts_[head_of(value)];
    return is_image(graph_.values[value]) && shared.is_convolved && shared.feeds_convolution &&
           !shared.keeps_order;
  }

 private:
  struct Facts {
    bool is_convolved = false;
    bool feeds_convolution = false;
    bool keeps_order = false;
    const Node* reduced_by = nullptr;
  };

  ValueId head_of(ValueId value) {
    while (heads_[value] != value) value = heads_[value] = heads_[heads_[value]];
    return value;
  }

  void note_read(const Node& node, Expr loaded) {
    const auto source = static_cast<ValueId>(loaded->payload);
    Facts& facts = facts_[source];
    if (is_convolved_[node.results[0]]) {
      facts.feeds_convolution = true;
      return;
    }
    const Value& result = graph_.values[node.results[0]];
    const Expr channel = result.shape.size() > 1 ? axis(1, result.shape[1]) : Expr(0);
    const auto varies = [&](Expr subscript) { return subscript.depends_on(channel); };
    const bool follows_channels = channel != 0 && (loaded[1] - channel).as_integer() &&
                                  std::ranges::count_if(loaded->operands, varies) == 1;
    const bool is_like_source = result.shape.size() == loaded->operands.size() && is_image(result);
    facts.keeps_order |= !follows_channels || (!is_like_source && elements_after(1, result.shape) != 1);
    // A pool is better done in the convolution's kernel, which lays its sums out channel by channel for that.
    facts.keeps_order |= is_convolved_[source] && node.kind == NodeKind::kMap &&
                         max_elements(result.shape) < max_elements(graph_.values[source].shape);
    // A norm's statistics take several sweeps, which cost one read only while each channel lies in runs.
    if (node.kind == NodeKind::kReduce) {
      facts.keeps_order |= facts.reduced_by != nullptr && facts.reduced_by != &node;
      facts.reduced_by = &node;
    }
    if (!is_like_source) return;
    for (const ValueId made : node.results) heads_[head_of(made)] = head_of(source);
  }

  const Graph& graph_;
  const std::vector<bool>& is_convolved_;
  std::vector<ValueId> heads_;
  std::vector<Facts> facts_;
};

class Reorderer {
 public:
  Reorderer(Graph& graph, const std::vector<bool>& is_convolved, std::vector<bool> is_chosen)
      : graph_(graph),
        is_convolved_(is_convolved),
        is_chosen_(std::move(is_chosen)),
        fixed_(fixed_values(graph)) {}

  void run() {
    for (Node& node : graph_.nodes) reorder(node);
    for (size_t value = 0; value < is_chosen_.size(); ++value) {
      if (!is_chosen_[value] || is_convolved_[value]) continue;
      graph_.values[value].shape = with_last(1, graph_.values[value].shape);
      graph_.values[value].name += kChannelsLastSuffix;
    }
    add_nodes_before_readers(graph_, std::move(added_));
  }

 private:
  // A copy of the loaded value with one dimension last, which joins a convolution's kernel or is prepared.
  Expr from_copy(ValueId source, size_t dimension, const Index& index) {
    const auto [copy, is_new] = copies_.try_emplace({source, dimension});
    if (is_new) {
      Value value = graph_.values[source];
      const Shape shape = with_last(dimension, value.shape);
      const Index in_source = with_last_at(dimension, axes_over(shape));
      copy->second = graph_.add_value({value.name + std::string(kChannelsLastSuffix), ValueKind::kComputed,
                                       value.dtype, shape, value.range});
      added_.push_back(
          {.results = {copy->second}, .body = {graph_.load(source, in_source)}, .origins = {{"copy"}}});
    }
    return graph_.load(copy->second, with_last(dimension, index));
  }

  // Such as a depthwise filter, whose channels should be neighbours too.
  Expr from_weight(ValueId weight, const Index& index, Expr channel) {
    const auto varies = [&](Expr subscript) { return subscript.depends_on(channel); };
    const size_t dimension = std::ranges::find_if(index, varies) - index.begin();
    const bool is_scattered = std::ranges::count_if(index, varies) == 1 &&
                              elements_after(dimension, graph_.values[weight].shape) != 1;
    return is_scattered ? from_copy(weight, dimension, index) : Expr();
  }

  // A convolution's own sums keep their order, which is how its windows are recognised.
  void reorder(Node& node) {
    if (node.kind == NodeKind::kCall) return;
    const Shape shape = graph_.shape_of(node);
    const bool moves = is_chosen_[node.results[0]] && !is_convolved_[node.results[0]];
    const Index new_axes = moves ? axes_over(with_last(1, shape)) : Index();
    Rewriter rewriter([&](Expr expr, const Index& index) {
      if (!expr.is(Op::kLoad)) return Expr();
      const auto source = static_cast<ValueId>(expr->payload);
      if (!is_chosen_[source])
        return moves && fixed_[source] ? from_weight(source, index, new_axes.back()) : Expr();
      if (!is_convolved_[source]) return load(source, expr->stored, with_last(1, index), expr->range);
      return joins_convolution(node, expr) ? Expr() : from_copy(source, 1, index);
    });
    if (moves) rewriter.replace(with_last(1, axes_over(shape)), new_axes);
    node.body = rewriter(node.body);
  }

  // A Map that takes its own element of a convolution joins it, unless it must wait for something later.
  bool joins_convolution(const Node& node, Expr loaded) const {
    const auto is_later = [&](ValueId other) {
      return !fixed_[other] && places_[other] > places_[loaded->payload];
    };
    return node.kind == NodeKind::kMap && graph_.shape_of(node) == graph_.values[loaded->payload].shape &&
           loaded->operands == axes_over(graph_.shape_of(node)) &&
           std::ranges::none_of(operands_of(node), is_later);
  }

  Graph& graph_;
  const std::vector<bool>& is_convolved_;
  const std::vector<bool> is_chosen_;
  const std::vector<bool> fixed_;
  const std::vector<const Node*> places_ = producers_of_values(graph_);
  std::map<std::pair<ValueId, size_t>, ValueId> copies_;
  std::vector<Node> added_;
};

}  // namespace

void put_channels_last(Graph& graph, const std::function<bool(const Node&)>& is_tiled) {
  std::vector<bool> is_convolved(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (node.reduced.size() > 1 && graph.shape_of(node).size() == node.reduced.size() + 1 && is_tiled(node))
      is_convolved[node.results[0]] = true;
  }
  ImageFamilies families(graph, is_convolved);
  std::vector<bool> is_chosen(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId result : node.results) is_chosen[result] = families.wants_channels_last(result);
  }
  for (const GraphOutput& output : graph.outputs) is_chosen[output.value] = false;
  Reorderer(graph, is_convolved, std::move(is_chosen)).run();
}

}  // namespace fusewright
