#include "passes/inline_maps.h"

#include <algorithm>

#include "ir/interval.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/narrow_results.h"
#include "passes/simplify.h"

namespace fusewright {
namespace {

// Bounds on one expression, which keep this pass linear and the kernels quick to compile.
constexpr size_t kLargestInlinedBody = 300;
constexpr size_t kLargestInlinedUnpacking = 3000;
constexpr int64_t kOperationsPerLoad = 2;
constexpr int64_t kOperationsWorthPreparing = 8;
// A tile's loads come again for its halo and for each block of columns, and they hold up the tensor cores.
constexpr double kCostOfLoadingTiles = 4;
constexpr int64_t kUsualColumnsOfTile = 128;
constexpr double kUsesOfBroadcast = 16;

struct Usage {
  bool must_be_stored = false;
  int readers = 0;
  int loads = 0;
  double evaluations = 0;
  double loadings = 0;  // The same, if convolutions evaluate it only as they load their tiles.
  double passes = 0;    // Over the whole value, counting what one reader reads twice only once.
};

double elements_of(const Graph& graph, ValueId value) {
  return static_cast<double>(max_elements(graph.values[value].shape));
}

std::vector<Usage> usage_of_values(const Graph& graph, const TiledFinder& find_tiled) {
  std::vector<Usage> usage(graph.values.size());
  for (const GraphOutput& output : graph.outputs) usage[output.value].must_be_stored = true;
  for (const Node& node : graph.nodes) {
    for (const View& view : node.call.operands) usage[view.value].must_be_stored = true;
    if (node.kind == NodeKind::kAttention) {
      for (const ValueId operand : operands_of(node)) usage[operand].must_be_stored = true;
      continue;
    }
    const auto iterations = static_cast<double>(graph.max_evaluations(node));
    std::unordered_map<int64_t, double> evaluations;
    for (const Expr loaded : find_all(Op::kLoad, node.body)) {
      evaluations[loaded->payload] += iterations;
      ++usage[loaded->payload].loads;
    }
    const std::optional<TiledForm> form = find_tiled ? find_tiled(node) : std::nullopt;
    const bool computes_tiles = form && form->arithmetic == Arithmetic::kTf32 && node.reduced.size() > 1;
    const int64_t blocks =
        form ? ceil_divide(form->count(&TiledDimension::columns)->range.high, kUsualColumnsOfTile) : 0;
    for (const auto& [value, count] : evaluations) {
      const double loadings =
          elements_of(graph, static_cast<ValueId>(value)) * kCostOfLoadingTiles * static_cast<double>(blocks);
      usage[value].loadings += computes_tiles ? std::min(count, loadings) : count;
      ++usage[value].readers;
      usage[value].evaluations += count;
      usage[value].passes +=
          std::min(1.0, count / std::max(1.0, elements_of(graph, static_cast<ValueId>(value))));
    }
  }
  return usage;
}

double operand_bytes(const Graph& graph, const Node& node) {
  std::unordered_map<ValueId, double> elements;
  for (const Expr loaded : find_all(Op::kLoad, node.body)) {
    elements[static_cast<ValueId>(loaded->payload)] += elements_of(graph, node.results[0]);
  }
  double bytes = 0;
  for (const auto& [value, count] : elements)
    bytes += std::min(count, elements_of(graph, value)) * size_of(graph.values[value].dtype);
  return bytes;
}

class Inliner {
 public:
  Inliner(Graph& graph, const Target& target, const TiledFinder& find_tiled)
      : graph_(graph),
        target_(target),
        find_tiled_(find_tiled),
        usage_(usage_of_values(graph, find_tiled)),
        fixed_(fixed_values(graph)),
        is_narrow_result_(narrow_results(graph)),
        inlined_(graph.values.size()),
        is_reduction_(graph.values.size()),
        is_in_tiles_(graph.values.size()),
        is_summary_(graph.values.size()) {}

  void run() {
    for (Node& node : graph_.nodes) {
      substitute_operands(node);
      for (const ValueId result : node.results) {
        is_reduction_[result] = node.kind == NodeKind::kReduce || node.kind == NodeKind::kScan;
        is_summary_[result] =
            node.summarises_tiles || (graph_.values[result].stays_stored && reads_summary(node));
      }
      if (node.kind != NodeKind::kMap) {
        if (node.reduced.size() > 1 && find_tiled_ && find_tiled_(node)) is_in_tiles_[node.results[0]] = true;
      } else if (should_inline(node)) {
        inlined_[node.results[0]] = &node;
      } else {
        is_reduction_[node.results[0]] = follows(node, is_reduction_);
        is_in_tiles_[node.results[0]] = follows(node, is_in_tiles_);
      }
    }
    remove_dead_nodes(graph_);
  }

 private:
  void substitute_operands(Node& node) {
    std::vector<Origin> origins;
    node.body = Rewriter([&](Expr expr, const Index& index) {
      const Node* producer = expr.is(Op::kLoad) ? inlined_[expr->payload] : nullptr;
      if (producer == nullptr) return Expr();
      merge_origins(origins, producer->origins);
      const Index axes = axes_over(graph_.shape_of(*producer));
      return axes == index ? producer->body[0] : substitute(producer->body[0], axes, index);
    })(node.body);
    for (Expr& body : node.body) body = without_unreachable_branches(body);
    merge_origins(origins, node.origins);
    node.origins = std::move(origins);
  }

  // Whether the node reads a marked value of its own size, and so can join the kernel that makes it.
  bool follows(const Node& node, const std::vector<bool>& marks) const {
    return std::ranges::any_of(operands_of(node), [&](ValueId operand) {
      return marks[operand] && elements_of(graph_, operand) == elements_of(graph_, node.results[0]);
    });
  }

  bool reads_summary(const Node& node) const {
    return std::ranges::any_of(operands_of(node), [&](ValueId operand) { return is_summary_[operand]; });
  }

  // All but one of its loads are of broadcast values, which neighbouring elements share.
  bool is_of_one_element(const Node& node) const {
    const auto is_large = [&](Expr loaded) {
      return elements_of(graph_, static_cast<ValueId>(loaded->payload)) * kUsesOfBroadcast >
             elements_of(graph_, node.results[0]);
    };
    return std::ranges::count_if(find_all(Op::kLoad, node.body), is_large) == 1;
  }

  // A convolution's kernel can do this, and then store only what is left.
  bool pools_tiles(const Node& node) const {
    const std::vector<Expr> loads = find_all(Op::kLoad, node.body);
    const auto is_from_tiles = [&](Expr loaded) { return is_in_tiles_[loaded->payload]; };
    const auto window = static_cast<double>(std::ranges::count_if(loads, is_from_tiles));
    if (window < 2) return false;
    const auto source = static_cast<ValueId>((*std::ranges::find_if(loads, is_from_tiles))->payload);
    return window * elements_of(graph_, node.results[0]) <= elements_of(graph_, source) &&
           std::ranges::none_of(
               loads, [&](Expr loaded) { return !is_from_tiles(loaded) && !fixed_[loaded->payload]; });
  }

  bool should_inline(const Node& node) const {
    const ValueId value = node.results[0];
    const Usage& usage = usage_[value];
    if (usage.must_be_stored || graph_.values[value].stays_stored || is_narrow_result_[value]) return false;
    const double elements = elements_of(graph_, value);
    const std::vector<ValueId> operands = operands_of(node);
    const auto is_code = [&](ValueId operand) {
      return !is_float(graph_.values[operand].dtype) || size_of(graph_.values[operand].dtype) == 1;
    };
    const size_t size = post_order(node.body).size();
    const bool is_reused_little =
        fixed_[value] || usage.evaluations <= elements * kMostSkinnyRows * usage.readers;
    const bool unpacks = std::ranges::any_of(operands, is_code) && widens_its_operands(graph_, node);
    if (unpacks && is_reused_little && (fixed_[value] || usage.readers == 1))
      return size <= kLargestInlinedUnpacking;
    if (size > kLargestInlinedBody || size * usage.loads > kLargestInlinedUnpacking * usage.readers)
      return false;

    const int64_t loads = std::ssize(find_all(Op::kLoad, node.body));
    const auto operations = static_cast<double>(operation_count(node.body) +
                                                kOperationsPerLoad * std::max<int64_t>(loads - 1, 0));
    if (operations <= 1) return true;
    if (fixed_[value]) {
      return operations < kOperationsWorthPreparing || widens_its_operands(graph_, node) ||
             std::ranges::any_of(operands, is_code);
    }
    if (pools_tiles(node)) return false;
    if (usage.evaluations <= elements) return true;

    // These two join a neighbour's kernel when they are stored, so storing costs no launch.
    const auto is_as_large = [&](ValueId operand) { return elements_of(graph_, operand) == elements; };
    if (follows(node, is_reduction_) && !reads_summary(node)) return false;
    if (usage.readers > 1 && std::ranges::count_if(operands, is_as_large) > 2) return false;

    const double read = operand_bytes(graph_, node);
    const auto stored = static_cast<double>(graph_.max_bytes(value));
    const double repeated = is_of_one_element(node)
                                ? static_cast<double>(operation_count(node.body)) * usage.loadings
                                : operations * usage.evaluations;
    return target_.microseconds(read * usage.passes, repeated) <=
           target_.microseconds(read + stored * (1 + usage.passes), operations * elements) +
               target_.launch_us;
  }

  Graph& graph_;
  const Target& target_;
  const TiledFinder& find_tiled_;
  const std::vector<Usage> usage_;
  const std::vector<bool> fixed_;
  const std::vector<bool> is_narrow_result_;
  std::vector<const Node*> inlined_;
  std::vector<bool> is_reduction_;  // Or stored by the kernel of one.
  std::vector<bool> is_in_tiles_;   // Likewise, for a convolution on tensor cores.
  std::vector<bool>
      is_summary_;  // Of a product's tiles, or made from one, and so known only after the product.
};

}  // namespace

bool widens_its_operands(const Graph& graph, const Node& node) {
  return node.kind == NodeKind::kMap &&
         static_cast<double>(graph.max_bytes(node.results[0])) > 1.25 * operand_bytes(graph, node);
}

void inline_maps(Graph& graph, const Target& target, const TiledFinder& find_tiled) {
  Inliner(graph, target, find_tiled).run();
}

}  // namespace fusewright
