#include "passes/summaries.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/products.h"

namespace fusewright {
namespace {

constexpr int64_t kFewestSummarised = 64;
constexpr int64_t kFewestSummaries = 8;
constexpr int64_t kLargestPool = 16;
constexpr int64_t kLongestReductionOfCell = 256;
// What a tile spends on each element of its result, and how much faster tensor cores are than the others.
constexpr double kOperationsPerResult = 26;
constexpr double kTensorCoreFactor = 16;
// A result is written and read again, but most of the writing hides behind the work.
constexpr double kPassesOfStoring = 1.6;

// The way back from a reduction, through Maps that can join the product's kernel.
struct Descent {
  const Node* product = nullptr;
  TiledForm form;
  Index index;                    // Of an element of the product that a step of the reduction needs.
  std::vector<const Node*> maps;  // The last first.
};

class Descents {
 public:
  Descents(const Graph& graph, const TiledFinder& find_tiled)
      : graph_(graph),
        find_tiled_(find_tiled),
        producers_(producers_of_values(graph)),
        fixed_(fixed_values(graph)),
        readers_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      for (const ValueId operand : operands_of(node)) readers_[operand].push_back(&node);
    }
    for (const GraphOutput& output : graph.outputs) readers_[output.value].push_back(nullptr);
  }

  std::optional<Descent> from(const Node& reduction) const {
    Descent descent;
    const int64_t visits = graph_.max_evaluations(reduction);
    const Node* latest_other = nullptr;
    bool has_pooled = false;
    for (std::vector<Expr> body = reduction.body; descent.product == nullptr;) {
      std::vector<Expr> large;
      for (const Expr loaded : find_all(Op::kLoad, body)) {
        if (fixed_[loaded->payload] || producers_[loaded->payload] == nullptr) continue;
        if (elements_of(loaded) >= visits) large.push_back(loaded);
        if (elements_of(loaded) < visits) latest_other = std::max(latest_other, producers_[loaded->payload]);
      }
      if (large.empty()) return std::nullopt;
      const Expr next = std::ranges::max(large, {}, [&](Expr loaded) { return producers_[loaded->payload]; });
      const int64_t window =
          std::ranges::count(large, next->payload, [](Expr loaded) { return loaded->payload; });
      if (window > 1 && (std::exchange(has_pooled, true) || window * visits > elements_of(next)))
        return std::nullopt;
      if (!has_pooled && elements_of(next) != visits) return std::nullopt;
      const Node* node = producers_[next->payload];
      if (node->kind == NodeKind::kMap) {
        descent.maps.push_back(node);
        body = {element_at(graph_, *node, next)};
        continue;
      }
      const std::optional<TiledForm> form = find_tiled_(*node);
      if (!form || latest_other > node || element_count(form->shape)->has_symbol ||
          (has_pooled && (form->columns_are_neighbours || form->arithmetic == Arithmetic::kSplit)))
        return std::nullopt;
      descent.product = node;
      descent.form = *form;
      descent.index = next->operands;
    }
    return descent;
  }

  // What reads the product, or elementwise work on it, other than for this reduction.
  std::set<const Node*> other_readers(const Node& reduction, const Descent& descent) const {
    std::set<const Node*> own = {&reduction};
    for (std::vector<const Node*> open = {&reduction}; !open.empty();) {
      const std::vector<ValueId> operands = operands_of(*open.back());
      open.pop_back();
      for (const ValueId operand : operands) {
        const Node* producer = producers_[operand];
        if (producer >= descent.product && !fixed_[operand] && own.insert(producer).second)
          open.push_back(producer);
      }
    }
    std::set<const Node*> others;
    for (const Node* node : own) {
      for (const Node* reader :
           node == &reduction ? std::vector<const Node*>() : readers_[node->results[0]]) {
        if (!own.contains(reader)) others.insert(reader);
      }
    }
    return others;
  }

 private:
  int64_t elements_of(Expr loaded) const { return max_elements(graph_.values[loaded->payload].shape); }

  const Graph& graph_;
  const TiledFinder& find_tiled_;
  const std::vector<const Node*> producers_;
  const std::vector<bool> fixed_;
  std::vector<std::vector<const Node*>> readers_;  // Null for being an output.
};

// A tile can be summarised down its rows if they all go to one result, which holds if any rows that do not,
// as a batch's, come first. A matmul's can also be summarised across its columns.
bool suits_tiles(const Graph& graph, const Node& reduction, const Descent& descent) {
  const uint64_t reduced = reduced_axes(graph, reduction);
  int64_t reduced_rows = 1;
  bool keeps_columns = false;
  for (size_t each = 0; each < descent.index.size(); ++each) {
    const TiledDimension& dimension = descent.form.dimensions[each];
    const bool is_reduced = (descent.index[each]->axes & reduced) != 0;
    const bool is_kept = (descent.index[each]->axes & ~reduced) != 0;
    keeps_columns |= is_kept && dimension.columns != 1;
    if (!dimension.is_row()) continue;
    if (is_kept && (is_reduced || reduced_rows > 1 || dimension.window)) return false;
    if (is_reduced) reduced_rows *= descent.form.shape[each]->range.high;
  }
  if (max_elements(graph.shape_of(reduction)) < kFewestSummaries) return false;
  if (reduced_rows > 1) return reduced_rows >= kFewestSummarised;
  return descent.form.columns_are_neighbours && !keeps_columns && !is_moments(reduction.monoid) &&
         max_elements(reduction.reduced) >= kFewestSummarised;
}

bool can_be_summary(const Node& node) {
  return node.kind == NodeKind::kReduce && node.body[0]->dtype == DType::kF32 &&
         (is_moments(node.monoid) || node.body.size() == 1);
}

// Whether the node would run in the kernel of a product that came just before it.
bool would_join(const Graph& graph, const Node& reader, ValueId source, const TiledFinder& find_tiled) {
  const int64_t loads = std::ranges::count(find_all(Op::kLoad, reader.body), source,
                                           [](Expr loaded) { return loaded->payload; });
  if (loads == 0 || loads > kLargestPool ||
      loads * graph.max_evaluations(reader) > max_elements(graph.values[source].shape))
    return false;
  if (reader.kind == NodeKind::kMap) return true;
  return reader.kind == NodeKind::kReduce && loads == 1 && !find_tiled(reader) &&
         (can_be_summary(reader) || max_elements(reader.reduced) <= kLongestReductionOfCell);
}

bool is_cheaper_than_storing(const Graph& graph, const Descent& descent, ValueId stored, ValueId made,
                             const Target& target) {
  double bytes = 0;
  for (const ValueId operand : operands_of(*descent.product))
    bytes += static_cast<double>(graph.max_bytes(operand));
  double operations =
      kOperationsPerResult + 2 * static_cast<double>(max_elements(descent.form.reduced)) / kTensorCoreFactor;
  for (const Node* map : descent.maps) operations += static_cast<double>(operation_count(map->body));
  return descent.form.arithmetic != Arithmetic::kSplit &&
         target.microseconds(bytes, operations * static_cast<double>(max_elements(descent.form.shape))) <
             target.microseconds(kPassesOfStoring * static_cast<double>(graph.max_bytes(stored)) +
                                     static_cast<double>(graph.max_bytes(made)),
                                 0);
}

}  // namespace

void choose_summaries(Graph& graph, const Target& target, const TiledFinder& find_tiled) {
  const Descents descents(graph, find_tiled);
  std::set<const Node*> summarised;
  for (Node& node : graph.nodes) {
    if (!can_be_summary(node) || 4.0 * static_cast<double>(graph.max_evaluations(node)) < target.cheap_bytes)
      continue;
    const std::optional<Descent> descent = descents.from(node);
    if (!descent || !suits_tiles(graph, node, *descent) || find_tiled(node)) continue;
    if (!is_moments(node.monoid) && !descents.other_readers(node, *descent).empty()) continue;
    node.summarises_tiles |= summarised.insert(descent->product).second;
  }
}

void repeat_cheap_products(Graph& graph, const Target& target, const TiledFinder& find_tiled) {
  const Descents descents(graph, find_tiled);
  std::map<const Node*, std::vector<Node>> repeated;  // By their reader.
  for (const Node& node : graph.nodes) {
    const std::optional<Descent> descent = node.summarises_tiles ? descents.from(node) : std::nullopt;
    if (!descent || descent->maps.size() > 1) continue;
    const std::set<const Node*> readers = descents.other_readers(node, *descent);
    const ValueId stored = (descent->maps.empty() ? descent->product : descent->maps[0])->results[0];
    const Node* reader = readers.size() == 1 ? *readers.begin() : nullptr;
    if (reader == nullptr || repeated.contains(reader) || !would_join(graph, *reader, stored, find_tiled) ||
        !is_cheaper_than_storing(graph, *descent, stored, reader->results[0], target))
      continue;
    repeated[reader] = {*descent->product};
    for (const Node* map : descent->maps) repeated[reader].push_back(*map);
  }
  std::vector<Node> nodes;
  for (Node& node : graph.nodes) {
    std::map<int64_t, ValueId> twins;
    Rewriter reading_twins([&](Expr expr, const Index& index) {
      return expr.is(Op::kLoad) && twins.contains(expr->payload) ? graph.load(twins[expr->payload], index)
                                                                 : Expr();
    });
    for (Node& twin : repeated[&node]) {
      twin.body = reading_twins(twin.body);
      Value value = graph.values[twin.results[0]];
      value.name += ".again";
      const ValueId again = twins[twin.results[0]] = graph.add_value(value);
      twin.results = {again};
      nodes.push_back(std::move(twin));
    }
    if (!twins.empty()) node.body = reading_twins(node.body);
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace fusewright
