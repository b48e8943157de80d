#include "passes/paired_products.h"

#include <algorithm>
#include <array>

#include "ir/arithmetic.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/products.h"
#include "passes/simplify.h"

namespace fusewright {
namespace {

class Pairer {
 public:
  Pairer(Graph& graph, const TiledFinder& find_tiled)
      : graph_(graph),
        producers_(producers_of_values(graph)),
        fixed_(fixed_values(graph)),
        readers_(graph.values.size()),
        forms_(graph.values.size()) {
    for (const GraphOutput& output : graph.outputs) ++readers_[output.value];
    for (const Node& node : graph.nodes) {
      for (const ValueId operand : operands_of(node)) ++readers_[operand];
    }
    for (const Node& node : graph.nodes) {
      if (node.kind != NodeKind::kReduce || readers_[node.results[0]] != 1) continue;
      if (std::optional<TiledForm> form = find_tiled(node); form && has_plain_weights(*form))
        forms_[node.results[0]] = std::move(form);
    }
  }

  void run() {
    std::vector<Node> paired;
    for (Node& node : graph_.nodes) {
      if (node.kind != NodeKind::kMap || graph_.shape_of(node).empty()) continue;
      if (std::optional<Node> product = pair_for(node)) paired.push_back(std::move(*product));
    }
    if (paired.empty()) return;
    add_nodes_before_readers(graph_, std::move(paired));
    remove_dead_nodes(graph_);
  }

 private:
  // Those are laid out anew in any case. Skinny and quantised ones have kernels of their own.
  bool has_plain_weights(const TiledForm& form) const {
    const Expr weight = form.right.is(Op::kCast) ? form.right[0] : form.right;
    return form.arithmetic == Arithmetic::kNarrow && form.reduced.size() == 1 && weight.is(Op::kLoad) &&
           fixed_[weight->payload] && weight->stored == form.operand_type &&
           form.count(&TiledDimension::rows)->range.high > kMostSkinnyRows;
  }

  std::vector<Expr> sums_in(Expr element) const {
    std::vector<Expr> loads = find_all(Op::kLoad, {&element, 1});
    std::erase_if(loads, [&](Expr loaded) {
      return loaded->payload >= std::ssize(forms_) || !forms_[loaded->payload];
    });
    return loads;
  }

  // Sees through the work that one side does on its own, such as rounding and the activation.
  Node with_both_sides(Node gate) const {
    std::vector<Origin> origins;
    gate.body = Rewriter([&](Expr expr, const std::vector<Expr>&) {
      const Node* side =
          expr.is(Op::kLoad) && readers_[expr->payload] == 1 ? producers_[expr->payload] : nullptr;
      if (side == nullptr || side->kind != NodeKind::kMap || sums_in(side->body[0]).empty()) return Expr();
      merge_origins(origins, side->origins);
      return promote(element_at(graph_, *side, expr), expr->stored);
    })(gate.body);
    merge_origins(origins, gate.origins);
    gate.origins = std::move(origins);
    return gate;
  }

  std::optional<Node> pair_for(Node& original) {
    Node gate = with_both_sides(original);
    const std::vector<Expr> sums = sums_in(gate.body[0]);
    if (sums.size() != 2) return std::nullopt;
    const std::array forms = {&*forms_[sums[0]->payload], &*forms_[sums[1]->payload]};
    Shape shape = graph_.shape_of(gate);
    if (forms[0]->reduced != forms[1]->reduced || forms[0]->operand_type != forms[1]->operand_type ||
        element_count(forms[0]->shape) + (forms[0] == forms[1] ? 0 : element_count(forms[1]->shape)) !=
            2 * element_count(shape))
      return std::nullopt;

    const Index own = axes_over(shape);
    const Index depth = axes_over(forms[0]->reduced, static_cast<int>(shape.size()));
    const auto factor = [&](size_t side, Expr TiledForm::* which) {
      return substitute(forms[side]->*which,
                        axes_over(concatenated(forms[side]->shape, forms[side]->reduced)),
                        concatenated(sums[side]->operands, depth));
    };
    const Expr left = factor(0, &TiledForm::left);
    const std::array rights = {factor(0, &TiledForm::right), factor(1, &TiledForm::right)};
    const auto is_column = [&](Expr right) { return right->axes == (own.back()->axes | depth[0]->axes); };
    if (own.back() == 0 || left != factor(1, &TiledForm::left) || left.depends_on(own.back()) ||
        !std::ranges::all_of(rights, is_column))
      return std::nullopt;

    shape.back() = 2 * shape.back();
    const Expr column = axes_over(shape).back();
    Rewriter halved;
    halved.replace(own.back(), column / 2);
    Node product = *producers_[sums[0]->payload];
    merge_origins(product.origins, producers_[sums[1]->payload]->origins);
    product.body = {left * select(less(column % 2, 1), halved(rights[0]), halved(rights[1]))};
    product.results = {graph_.add_value({.name = graph_.values[sums[0]->payload].name + ".paired",
                                         .dtype = sums[0]->stored,
                                         .shape = shape})};
    Rewriter reread;
    for (const int side : {0, 1}) {
      Index index = own;
      index.back() = 2 * own.back() + side;
      reread.replace(sums[side], graph_.load(product.results[0], index));
    }
    gate.body = reread(gate.body);
    original = std::move(gate);
    return product;
  }

  Graph& graph_;
  std::vector<const Node*> producers_;
  std::vector<bool> fixed_;
  std::vector<int> readers_;
  std::vector<std::optional<TiledForm>> forms_;  // Of the products that could be paired.
};

}  // namespace

void pair_gated_products(Graph& graph, const TiledFinder& find_tiled) { Pairer(graph, find_tiled).run(); }

}  // namespace fusewright
