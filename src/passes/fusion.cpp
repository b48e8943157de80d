#include "passes/fusion.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "ir/arithmetic.h"
#include "ir/recurrence.h"
#include "ir/rewrite.h"
#include "ir/shape.h"
#include "passes/attention.h"
#include "passes/inline_maps.h"

namespace fusewright {
namespace {

constexpr size_t kMostExpressions = 2500;
constexpr size_t kMostOperands = 48;
constexpr int kSiblingsSearched = 6;
constexpr int64_t kMostRowsOfBriefKernel = 1 << 15;  // Its launch is most of its time.
constexpr int64_t kLongestReductionInTile = 256;
constexpr int64_t kLargestPreparedConstant = 64 << 20;

// A group while it grows. Its reads and stores name the graph's values, and it stores all that it makes.
struct OpenGroup {
  Sweeps sweeps;
  std::optional<Contraction> contraction;
  std::vector<Origin> origins;
  std::set<ValueId> operands;
  size_t expressions = 0;
  int variables = 0;
  std::optional<MatrixForm> matrix;
  std::optional<TiledForm> tiled;
  std::optional<AttentionForm> attention;
  bool pools_tiles = false;       // It may yet join a convolution's kernel. See passes/tile_epilogues.h.
  bool summarises_tiles = false;  // Likewise.
  bool takes_pairs = false;       // Likewise, of a matmul's neighbouring columns.
};

// Turns loads into flat reads, or into the value itself where the group makes it. Fails if the group makes
// that element at another row or column.
class LoadResolver {
 public:
  LoadResolver(const Graph& graph, const Sweeps& sweeps)
      : rewriter([&](Expr expr, const Index& index) {
          if (!expr.is(Op::kLoad)) return Expr();
          const auto value = static_cast<ValueId>(expr->payload);
          const auto made = std::ranges::find(sweeps.stores, value, &Store::slot);
          if (made == sweeps.stores.end())
            return read(value, expr->stored, graph.offset_of(value, index), boolean(true), expr->range);
          failed |= made->offset != flatten(index, graph.values[value].shape);
          return made->value;
        }) {}

  bool failed = false;
  Rewriter rewriter;
};

class Fuser {
 public:
  Fuser(const Graph& graph, const ContractionFinder& find_contraction, const MatrixFinder& find_matrix,
        const TiledFinder& find_tiled)
      : graph_(graph),
        find_contraction_(find_contraction),
        find_matrix_(find_matrix),
        find_tiled_(find_tiled),
        fixed_(fixed_values(graph)),
        region_of_(graph.values.size(), -1) {
    for (const GraphOutput& output : graph.outputs) fixed_[output.value] = false;
    for (const Value& value : graph.values) {
      if (value.kind == ValueKind::kComputed) continue;
      for (const Expr symbol : find_all(Op::kSymbol, value.shape)) symbols_.insert(symbol->payload);
    }
  }

  std::vector<Region> run() {
    for (const Node& node : graph_.nodes) {
      if (first_uses_a_symbol(node)) finished_.merge(open_);
      place(node);
    }
    open_.merge(finished_);
    std::vector<bool> is_stored(graph_.values.size());
    for (const GraphOutput& output : graph_.outputs) is_stored[output.value] = true;
    for (const Node& node : graph_.nodes) {
      for (const ValueId operand : operands_of(node)) {
        if (region_of_[operand] != region_of_[node.results[0]]) is_stored[operand] = true;
      }
    }
    for (auto& [region, group] : open_)
      regions_[region].work = closed(std::move(group), is_stored, regions_[region].overwrites);
    std::erase_if(regions_, [](const Region& region) {
      return std::holds_alternative<Node>(region.work) && std::get<Node>(region.work).is_in_place;
    });
    // A group may have been joined by a node whose prepared operand came later than the group did.
    std::ranges::stable_partition(regions_, &Region::prepares_weights);
    return std::move(regions_);
  }

 private:
  // An engine may read a symbol from the data, between two kernels. So no earlier kernel may come to use it.
  bool first_uses_a_symbol(const Node& node) {
    const size_t known = symbols_.size();
    const std::vector<Expr> roots =
        concatenated(concatenated(node.body, node.reduced), graph_.shape_of(node));
    for (const Expr symbol : find_all(Op::kSymbol, roots)) symbols_.insert(symbol->payload);
    return symbols_.size() > known;
  }

  bool is_ready_before_calls(ValueId value) const {
    return region_of_[value] < 0 || regions_[region_of_[value]].prepares_weights;
  }

  std::optional<Contraction> contraction_of(const Node& node) const {
    std::optional<Contraction> found = find_contraction_(node);
    if (!found) return found;
    for (const Expr loaded : find_all(
             Op::kLoad, std::array{found->code, found->table, found->scale, found->offset, found->bias})) {
      if (!is_ready_before_calls(static_cast<ValueId>(loaded->payload))) return std::nullopt;
    }
    return found;
  }

  bool is_prepared(const Node& node, const std::vector<ValueId>& operands) const {
    const auto is_ready = std::bind_front(&Fuser::is_ready_before_calls, this);
    const auto is_weight = [&](ValueId value) { return graph_.values[value].kind == ValueKind::kWeight; };
    const int64_t bytes = graph_.max_bytes(node.results[0]);
    const int64_t allowed =
        std::ranges::any_of(operands, is_weight) ? kLargestPreparedConstant >> 10 : kLargestPreparedConstant;
    return std::ranges::all_of(node.results, [&](ValueId result) { return fixed_[result]; }) &&
           std::ranges::all_of(operands, is_ready) &&
           (bytes <= allowed || !widens_its_operands(graph_, node));
  }

  void place(const Node& node) {
    const std::vector<ValueId> operands = operands_of(node);
    Region region{.prepares_weights = is_prepared(node, operands),
                  .summarises_tiles = node.summarises_tiles,
                  .overwrites = node.overwritten.has_value()};
    int feeder = -1;
    for (const ValueId operand : operands) {
      const int made_in = region_of_[operand];
      if (made_in >= 0 && regions_[made_in].prepares_weights == region.prepares_weights)
        feeder = std::max(feeder, made_in);
    }
    const auto settle = [&](int index) {
      for (const ValueId result : node.results) region_of_[result] = index;
    };
    const int next = static_cast<int>(regions_.size());
    std::optional<Contraction> contraction = contraction_of(node);
    const std::optional<MatrixForm> matrix = contraction ? std::nullopt : find_matrix_(node);
    const std::optional<TiledForm> tiled = contraction ? std::nullopt : find_tiled_(node);
    const bool is_product = contraction || matrix || tiled;
    if (node.summarises_tiles || node.is_in_place) {
      region.refusal = "it spans several of the product's tiles";
    } else if ((node.kind == NodeKind::kMap || node.kind == NodeKind::kReduce) && !is_product) {
      if (open_.contains(feeder)) region.refusal = try_to_join(open_[feeder], node);
      if (open_.contains(feeder) && region.refusal.empty()) return settle(feeder);
      for (int sibling = next - 1; sibling > std::max(feeder, next - 1 - kSiblingsSearched); --sibling) {
        const bool is_open =
            open_.contains(sibling) && regions_[sibling].prepares_weights == region.prepares_weights;
        if (is_open && are_siblings(open_[sibling], node, operands) &&
            try_to_join(open_[sibling], node).empty())
          return settle(sibling);
      }
      if (graph_.max_evaluations(node) == 1 && feeder < 0 && !region.prepares_weights) {
        if (open_.contains(scalars_) && try_to_join(open_[scalars_], node).empty()) return settle(scalars_);
        scalars_ = next;
      }
    } else if (open_.contains(feeder)) {
      region.refusal = is_product || node.kind == NodeKind::kAttention
                           ? "each of the matmul's blocks needs the whole of its input"
                       : is_recurrence(node)          ? "it loops over time"
                       : node.kind == NodeKind::kCall ? "it is a PyTorch call"
                                                      : "a scan or a scatter starts its own kernel";
    }
    // A concatenation in place has a region only to keep its readers after its parts.
    if (node.kind == NodeKind::kCall || node.is_in_place) {
      region.work = node;
    } else if (node.kind == NodeKind::kAttention) {
      finished_[next] = {
          .sweeps = sweeps_of_attention(node), .origins = node.origins, .attention = Attention::of(node)};
    } else if (node.overwritten) {
      finished_[next] = started_by(node);
    } else {
      open_[next] = started_by(node);
      open_[next].contraction = contraction;
      open_[next].matrix = matrix;
      open_[next].tiled = tiled;
      open_[next].summarises_tiles = node.summarises_tiles;
      open_[next].pools_tiles =
          node.kind == NodeKind::kMap && open_.contains(feeder) && pools(open_[next], open_[feeder]);
      open_[next].takes_pairs = node.kind == NodeKind::kMap && open_.contains(feeder) &&
                                open_[feeder].tiled && open_[feeder].tiled->can_pair_columns() &&
                                2 * open_[next].sweeps.rows == open_[feeder].sweeps.rows;
    }
    regions_.push_back(std::move(region));
    settle(next);
  }

  static bool pools(const OpenGroup& reader, const OpenGroup& source) {
    return source.tiled && source.tiled->arithmetic != Arithmetic::kSplit &&
           !source.tiled->columns_are_neighbours &&
           2 * reader.sweeps.rows->range.high <= source.sweeps.rows->range.high;
  }

  OpenGroup started_by(const Node& node) const {
    Shape shape = graph_.shape_of(node);
    OpenGroup group{{element_count(shape), element_count(node.reduced)}};
    Sweeps& sweeps = group.sweeps;
    Index index = by_rows(sweeps, node);
    if (node.kind == NodeKind::kScan) {
      const Expr length = std::exchange(shape[node.scanned_dimension], 1);
      sweeps = {.rows = element_count(shape), .columns = length, .scans = true};
      index = unflatten(sweeps.row(), shape);
      index[node.scanned_dimension] = node.scans_backwards ? length - 1 - sweeps.column() : sweeps.column();
    } else if (node.kind == NodeKind::kScatter) {
      sweeps = {.rows = element_count(node.reduced)};
      if (!node.overwritten) sweeps.scatters = node.monoid;
      index = concatenated(Index(shape.size(), 0), unflatten(sweeps.row(), node.reduced));
    }
    add(group, node, index);
    return group;
  }

  bool are_siblings(const OpenGroup& group, const Node& node, const std::vector<ValueId>& operands) const {
    const auto is_shared = [&](ValueId operand) {
      const int64_t rows = group.sweeps.rows->range.high;
      return group.operands.contains(operand) && 2 * max_elements(graph_.values[operand].shape) >= rows;
    };
    const bool are_brief = graph_.max_evaluations(node) <= kMostRowsOfBriefKernel &&
                           node.kind == NodeKind::kMap &&
                           group.sweeps.rows == element_count(graph_.shape_of(node));
    return !group.contraction && group.sweeps.columns == element_count(node.reduced) &&
           (are_brief || std::ranges::any_of(operands, is_shared));
  }

  Index by_rows(const Sweeps& sweeps, const Node& node) const {
    return concatenated(unflatten(sweeps.row(), graph_.shape_of(node)),
                        unflatten(sweeps.column(), node.reduced));
  }

  // Visits a Map's elements in the order in which the group makes a value that it reads, perhaps permuted.
  std::optional<Index> by_transposed_read(const Sweeps& sweeps, const Node& node) const {
    const Index axes = axes_over(graph_.shape_of(node));
    for (const Expr loaded : find_all(Op::kLoad, node.body)) {
      const auto made = std::ranges::find(sweeps.stores, loaded->payload, &Store::slot);
      if (made == sweeps.stores.end() || !std::ranges::is_permutation(loaded->operands, axes)) continue;
      return Rewriter().replace(loaded->operands,
                                unflatten(made->offset, graph_.values[made->slot].shape))(axes);
    }
    return std::nullopt;
  }

  // Takes for rows the dimensions that the group's per-row values vary with, and the others for columns.
  std::optional<Index> by_use_of_row_values(const Sweeps& sweeps, const Node& node) const {
    uint64_t row_axes = 0;
    for (const Expr loaded : find_all(Op::kLoad, node.body)) {
      const auto made = std::ranges::find(sweeps.stores, loaded->payload, &Store::slot);
      if (made != sweeps.stores.end() && !made->offset.depends_on(sweeps.column())) row_axes |= loaded->axes;
    }
    const Shape& shape = graph_.shape_of(node);
    Shape row_shape(shape.size(), 1);
    Shape column_shape(shape.size(), 1);
    for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
      ((row_axes >> dimension & 1) != 0 ? row_shape : column_shape)[dimension] = shape[dimension];
    }
    if (element_count(row_shape) != sweeps.rows) return std::nullopt;
    Index index = unflatten(sweeps.row(), row_shape);
    std::ranges::transform(index, unflatten(sweeps.column(), column_shape), index.begin(), std::plus());
    return index;
  }

  // Gives the reason if the node cannot join, and then leaves the group as it was.
  std::string try_to_join(OpenGroup& group, const Node& node) const {
    if (group.expressions > kMostExpressions ||
        group.operands.size() + group.sweeps.stores.size() > 2 * kMostOperands)
      return "that kernel is already large";
    const Sweeps& sweeps = group.sweeps;
    if (sweeps.scatters) return "it must wait until the scatter has ended";
    const Expr results = element_count(graph_.shape_of(node));
    const Expr steps = element_count(node.reduced);
    const bool is_map = node.kind == NodeKind::kMap;
    if ((group.contraction || group.matrix || group.tiled || group.takes_pairs) &&
        !(is_map && results == sweeps.rows))
      return "only elementwise work can follow a matmul in its kernel";
    if (group.summarises_tiles && !(is_map && results == sweeps.rows))
      return "that kernel only merges the summaries of a product's tiles";
    if (sweeps.scans && !(is_map && results == sweeps.rows * sweeps.columns))
      return "only elementwise work can follow a scan in its kernel";
    if (group.pools_tiles && steps->range.high > kLongestReductionInTile)
      return "it spans several of the convolution's tiles";
    const char* misplaced = "it reads elements that other rows of that kernel make";

    if (results == sweeps.rows && (is_map || steps == sweeps.columns)) {
      if (add(group, node, by_rows(sweeps, node))) return "";
      const std::optional<Index> transposed =
          is_map && sweeps.columns != 1 ? by_transposed_read(sweeps, node) : std::nullopt;
      return transposed && add(group, node, *transposed) ? "" : misplaced;
    }
    if (!is_map && sweeps.columns == 1 && results * steps == sweeps.rows) {
      OpenGroup folded = group;
      folded.sweeps = sweeps.folded_into_columns(steps);
      if (!add(folded, node, by_rows(folded.sweeps, node))) return misplaced;
      group = std::move(folded);
      return "";
    }
    if (is_map && results == sweeps.rows * sweeps.columns) {
      const std::optional<Index> by_use =
          sweeps.scans ? by_transposed_read(sweeps, node) : by_use_of_row_values(sweeps, node);
      const Index in_order =
          unflatten(sweeps.row() * sweeps.columns + sweeps.column(), graph_.shape_of(node));
      return (by_use && add(group, node, *by_use)) || add(group, node, in_order) ? "" : misplaced;
    }
    return fmt::format("its {} elements do not match that kernel's {} rows of {}",
                       (results * steps)->range.high, sweeps.rows->range.high, sweeps.columns->range.high);
  }

  bool add(OpenGroup& group, const Node& node, const Index& index) const {
    const Shape& shape = graph_.shape_of(node);
    LoadResolver resolver(graph_, group.sweeps);
    std::vector<Expr> values =
        resolver.rewriter.replace(axes_over(concatenated(shape, node.reduced)), index)(node.body);
    if (resolver.failed) return false;
    if (node.kind == NodeKind::kReduce || node.kind == NodeKind::kScan) {
      Reduction reduction{node.monoid, values};
      for (Expr& value : values)
        reduction.results.push_back(value = variable(group.variables++, value->dtype));
      group.sweeps.reductions.push_back(std::move(reduction));
    }
    const Expr offset = node.kind == NodeKind::kScatter ? values.back() : flatten(index, shape);
    for (size_t each = 0; each < node.results.size(); ++each) {
      const ValueId result = node.results[each];
      group.sweeps.stores.push_back({result, offset, promote(values[each], graph_.values[result].dtype)});
    }
    for (const ValueId operand : operands_of(node)) group.operands.insert(operand);
    group.expressions += post_order(node.body).size();
    merge_origins(group.origins, node.origins);
    return true;
  }

  Group closed(OpenGroup open, const std::vector<bool>& is_stored, bool overwrites) const {
    Group group{.sweeps = std::move(open.sweeps),
                .contraction = open.contraction,
                .origins = std::move(open.origins),
                .matrix = open.matrix,
                .tiled = std::move(open.tiled),
                .attention = open.attention};
    const auto slot_of = [&](ValueId id) {
      const auto found = std::ranges::find(group.slots, id, &Slot::value);
      const auto slot = static_cast<int>(found - group.slots.begin());
      const Value& value = graph_.values[id];
      if (found == group.slots.end())
        group.slots.push_back({value.name, value.dtype,
                               element_count(graph_.values[graph_.owner_of(id)].shape), value.range, id,
                               false, fixed_[id] && is_ready_before_calls(id), max_elements(value.shape)});
      return slot;
    };
    Rewriter renumber([&](Expr expr, const std::vector<Expr>& inputs) {
      if (!expr.is(Op::kRead) && !expr.is(Op::kLoad)) return Expr();
      const auto value = static_cast<ValueId>(expr->payload);
      const Expr offset = expr.is(Op::kRead) ? inputs[0] : graph_.offset_of(value, inputs);
      return read(slot_of(value), expr->stored, offset, boolean(true), expr->range);
    });
    std::erase_if(group.sweeps.stores, [&](const Store& store) { return !is_stored[store.slot]; });
    group.sweeps.rewrite(std::ref(renumber));
    for (Expr* expr : group.contraction ? group.contraction->expressions() : std::vector<Expr*>())
      *expr = renumber(*expr);
    if (group.matrix) {
      group.matrix->left = renumber(group.matrix->left);
      group.matrix->right = renumber(group.matrix->right);
    }
    if (group.tiled) {
      for (Expr* expr : group.tiled->expressions()) *expr = renumber(*expr);
      const Expr offset = group.sweeps.stores[0].offset;
      const auto at = [&](int64_t place) {
        return substitute(offset, group.sweeps.row(), group.tiled->from_columns_last(place));
      };
      group.tiled->columns_are_neighbours |= at(1) - at(0) == 1;
    }
    for (Store& store : group.sweeps.stores) {
      if (const Value& value = graph_.values[store.slot]; value.place && !overwrites)
        store.offset = graph_.offset_of(store.slot, unflatten(store.offset, value.shape));
      store.slot = slot_of(store.slot);
      group.slots[store.slot].is_written = true;
      if (overwrites) group.slots[store.slot].own_elements = group.sweeps.rows->range.high;
    }
    group.sweeps.guard_reads(group.slots);
    return group;
  }

  const Graph& graph_;
  const ContractionFinder& find_contraction_;
  const MatrixFinder& find_matrix_;
  const TiledFinder& find_tiled_;
  std::vector<bool> fixed_;
  std::vector<int> region_of_;
  std::vector<Region> regions_;
  std::map<int, OpenGroup> open_;
  std::map<int, OpenGroup> finished_;
  std::set<int64_t> symbols_;
  int scalars_ = -1;  // The group that gathers unrelated single elements, such as each batch norm's counter.
};

}  // namespace

std::vector<ValueId> values_of(const Region& region) {
  if (const Node* call = std::get_if<Node>(&region.work))
    return concatenated(operands_of(*call), call->results);
  std::vector<ValueId> values;
  for (const Slot& slot : std::get<Group>(region.work).slots) {
    if (slot.value >= 0) values.push_back(slot.value);
  }
  return values;
}

std::vector<Region> fuse(const Graph& graph, const ContractionFinder& find_contraction,
                         const MatrixFinder& find_matrix, const TiledFinder& find_tiled) {
  return Fuser(graph, find_contraction, find_matrix, find_tiled).run();
}

}  // namespace fusewright
