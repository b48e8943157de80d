#include "import/ops/patches.h"

#include <array>

#include "ir/polynomial.h"
#include "ir/rewrite.h"

namespace fusewright {
namespace {

// Each patch takes a kernel, where Maps would share one. A further kernel must spare this much.
constexpr int64_t kLeastBytesForPatch = 64 << 10;

class PatchFinder {
 public:
  PatchFinder(Graph& graph, const std::map<ValueId, Patch>& patches)
      : graph_(graph), patches_(patches), makers_(graph.values.size()) {
    for (Node& node : graph.nodes) {
      for (const ValueId result : node.results) makers_[result] = &node;
    }
  }

  void scatter(GraphOutput& output, ValueId written) {
    std::vector<std::pair<ValueId, Patch>> chain;
    for (ValueId version = original_of(output.value); version != written;) {
      if (!patches_.contains(version) || makers_[version]->overwritten) return;
      Patch patch = narrowed(patches_.at(version));
      if (2 * element_count(patch.steps)->range.low > max_elements(graph_.values[written].shape)) return;
      patch.base = original_of(patch.base);
      chain.emplace_back(version, patch);
      version = patch.base;
    }
    if (chain.empty() || (std::ssize(chain) - 1) * kLeastBytesForPatch > graph_.max_bytes(written)) return;
    for (const auto& [version, patch] : chain) become_scatter(*makers_[version], patch);
    output.value = chain[0].first;
  }

 private:
  Expr through_views(Expr element) const {
    while (element.is(Op::kLoad)) {
      const Node* maker = makers_[element->payload];
      if (maker == nullptr || maker->kind != NodeKind::kMap || patches_.contains(maker->results[0])) break;
      const Expr moved = maker->body[0];
      if (!moved.is(Op::kLoad) || moved->stored != element->stored) break;
      element = substitute(moved, axes_over(graph_.shape_of(*maker)), element->operands);
    }
    return element;
  }

  // The value that this one is a plain copy of, or else itself.
  ValueId original_of(ValueId value) const {
    const Shape& shape = graph_.values[value].shape;
    const Expr element = through_views(graph_.load(value, axes_over(shape)));
    const auto source = static_cast<ValueId>(element->payload);
    const bool is_copy = element.is(Op::kLoad) && graph_.values[source].shape == shape &&
                         element->operands == axes_over(shape);
    return is_copy ? source : value;
  }

  // A write through a view arrives as a patch that puts back the whole view, itself patched.
  Patch narrowed(const Patch& outer) const {
    const Expr put = through_views(outer.value);
    if (!put.is(Op::kLoad) || put->stored != graph_.values[outer.base].dtype) return outer;
    const auto found = patches_.find(static_cast<ValueId>(put->payload));
    if (found == patches_.end()) return outer;
    const Shape& view = graph_.values[found->first].shape;
    const Index steps = axes_over(outer.steps);
    if (element_count(view) != element_count(outer.steps) ||
        flatten(put->operands, view) != flatten(steps, outer.steps) ||
        through_views(graph_.load(found->second.base, put->operands)) !=
            through_views(graph_.load(outer.base, outer.target)))
      return outer;
    Patch inner = narrowed(found->second);
    inner.base = outer.base;
    inner.target = Rewriter().replace(steps, reshaped_index(inner.target, view, outer.steps))(outer.target);
    return inner;
  }

  void become_scatter(Node& node, Patch patch) const {
    const Shape& shape = graph_.shape_of(node);
    for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
      Expr& subscript = patch.target[dimension];
      if (subscript->range.low < 0 || !provably_less(subscript, shape[dimension]))
        subscript = clamp(subscript, 0, shape[dimension] - 1);
    }
    node.body =
        Rewriter().replace(axes_over(patch.steps), axes_over(patch.steps, static_cast<int>(shape.size())))(
            std::array{patch.value, flatten(patch.target, shape)});
    node.kind = NodeKind::kScatter;
    node.reduced = patch.steps;
    node.overwritten = patch.base;
  }

  Graph& graph_;
  const std::map<ValueId, Patch>& patches_;
  std::vector<Node*> makers_;
};

}  // namespace

void scatter_written_patches(Graph& graph, const std::map<ValueId, Patch>& patches) {
  PatchFinder finder(graph, patches);
  for (GraphOutput& output : graph.outputs) {
    if (output.updates) finder.scatter(output, *output.updates);
  }
}

}  // namespace fusewright
