#include <algorithm>

#include "import/aten/aten_node.h"
#include "import/ops/movement.h"
#include "import/ops/reductions.h"
#include "import/ops/scatters.h"
#include "import/ops/sorting.h"

namespace fusewright {
namespace {

Index part_of(const Index& index, size_t first, size_t count) {
  return {index.begin() + static_cast<int64_t>(first), index.begin() + static_cast<int64_t>(first + count)};
}

// NumPy's advanced indexing. The index tensors broadcast together; their dimensions take the place of those
// indexed if those are adjacent, and otherwise come first.
class AdvancedIndex {
 public:
  AdvancedIndex(const Builder& builder, Shape extents, std::vector<std::optional<ValueId>> indices)
      : builder_(builder), extents_(std::move(extents)), indices_(std::move(indices)) {
    indices_.resize(extents_.size());
    std::vector<size_t> chosen;
    for (size_t dimension = 0; dimension < indices_.size(); ++dimension) {
      if (!indices_[dimension]) {
        shape_.push_back(extents_[dimension]);
        continue;
      }
      if (size_of(builder.dtype(*indices_[dimension])) == 1) throw Unsupported("it indexes by a mask");
      chosen.push_back(dimension);
      broadcast_with(builder.shape(*indices_[dimension]));
    }
    if (!chosen.empty() && chosen.back() - chosen.front() + 1 == chosen.size()) first_ = chosen.front();
    shape_.insert(shape_.begin() + static_cast<int64_t>(first_), together_.begin(), together_.end());
  }

  // Of what is selected.
  const Shape& shape() const { return shape_; }

  Index operator()(const Index& index) const {
    const size_t rank = together_.size();
    const Index others =
        concatenated(part_of(index, 0, first_), part_of(index, first_ + rank, index.size() - first_ - rank));
    Index original;
    for (size_t dimension = 0, next = 0; dimension < extents_.size(); ++dimension) {
      const std::optional<ValueId>& given = indices_[dimension];
      original.push_back(
          given ? subscript_from(builder_.at(*given, part_of(index, first_, rank)), extents_[dimension])
                : others[next++]);
    }
    return original;
  }

 private:
  void broadcast_with(const Shape& shape) {
    together_.insert(together_.begin(), std::max(shape.size(), together_.size()) - together_.size(), 1);
    for (int64_t back = 1; back <= std::ssize(shape); ++back) {
      if (shape.end()[-back] != 1) together_.end()[-back] = shape.end()[-back];
    }
  }

  const Builder& builder_;
  Shape extents_;
  std::vector<std::optional<ValueId>> indices_;
  Shape together_;
  Shape shape_;
  size_t first_ = 0;
};

ValueId indexed(AtenNode& node, ValueId source, std::vector<std::optional<ValueId>> indices) {
  return reindexed(node.builder, source, node.shape(),
                   AdvancedIndex(node.builder, node.builder.shape(source), std::move(indices)));
}

ValueId gathered(AtenNode& node, const std::function<Index(const Index&, int dimension)>& place_in_indices) {
  const ValueId source = node.tensor("self");
  const ValueId indices = node.tensor("index");
  const int dimension = node.dimension("dim", node.builder.rank(source));
  return reindexed(node.builder, source, node.shape(), [&](Index index) {
    if (node.builder.rank(source) == 0) return index;
    index.resize(node.builder.rank(source), 0);
    const Expr loaded = node.builder.at(indices, place_in_indices(index, dimension));
    index[dimension] = subscript_from(loaded, node.builder.shape(source)[dimension]);
    return index;
  });
}

ValueId index_put(AtenNode& node) {
  Builder& builder = node.builder;
  const auto indices = node.tensors("indices");
  const ValueId values = node.tensor("values");
  const bool is_masked = !indices.empty() && indices.back() &&
                         builder.dtype(*indices.back()) == DType::kBool &&
                         std::ranges::count(indices, std::optional<ValueId>()) + 1 == std::ssize(indices);
  const Combining combining = node.flag("accumulate") ? Combining::kAdd : Combining::kReplace;
  if (!is_masked || max_elements(builder.shape(values)) != 1 || combining == Combining::kAdd) {
    const AdvancedIndex places(builder, node.shape(), indices);
    const auto value = [&](const Index& index) {
      return builder.at(values, concatenated(Index(builder.rank(values), 0), index));
    };
    return scattered(builder, node.tensor("self"), {places.shape(), places, value}, combining);
  }
  // `x[mask] = value` is a select.
  const ValueId value = reshaped(builder, values, {});
  return node.map([&](const Index& index) {
    const Expr mask =
        builder.at(*indices.back(), part_of(index, indices.size() - 1, builder.rank(*indices.back())));
    return select(mask, promote(builder.at(value, {}), node.dtype()), builder.at(node.tensor("self"), index));
  });
}

// The n-th element that the mask picks takes the n-th of `source`.
ValueId masked_scatter(AtenNode& node) {
  Builder& builder = node.builder;
  const ValueId mask = reindexed(builder, node.tensor("mask"), node.shape(), std::identity());
  const ValueId picked = scanned(builder, reshaped(builder, mask, {element_count(node.shape())}), 0,
                                 simple_monoid(Op::kAdd, DType::kI64));
  const Expr available = element_count(builder.shape(node.tensor("source")));
  const ValueId source = reshaped(builder, node.tensor("source"), {available});
  return node.map([&](const Index& index) {
    const Expr place =
        subscript_from(builder.at(picked, {flatten(index, node.shape())}) - 1, maximum(available, 1));
    return select(builder.at(mask, index), builder.at(source, {place}),
                  node.operand("self", index, node.dtype()));
  });
}

Combining combining_named(const std::string& name) {
  static const std::map<std::string, Combining> known = {
      {"", Combining::kReplace},  {"add", Combining::kAdd},  {"sum", Combining::kAdd},
      {"mean", Combining::kMean}, {"amin", Combining::kMin}, {"amax", Combining::kMax}};
  if (!known.contains(name)) throw Unsupported("it scatters a product");
  return known.at(name);
}

// The inverse of `gather`, or if `by_rows` of `index_select`.
ValueId scatter_along(AtenNode& node, const char* source, bool by_rows,
                      const std::string& default_reduction) {
  Builder& builder = node.builder;
  const ValueId indices = node.tensor("index");
  const Shape shape = node.shape().empty() ? Shape{1} : node.shape();
  const int dimension = node.dimension("dim", static_cast<int>(shape.size()));
  Updates updates{.shape = by_rows ? shape : builder.shape(indices)};
  updates.shape.resize(shape.size(), 1);
  if (by_rows) updates.shape[dimension] = element_count(builder.shape(indices));
  updates.target = [&](Index index) {
    index[dimension] =
        subscript_from(builder.at(indices, by_rows ? Index{index[dimension]} : index), shape[dimension]);
    return index;
  };
  const Expr scale = node.operand_or(1, "alpha", {}, node.dtype());
  const bool is_scalar = !node.is_tensor(source);
  updates.value = [&](const Index& index) {
    const Expr value = node.operand(source, index, node.dtype());
    return is_scalar ? cast(value, node.dtype()) : scale.is_constant(1) ? value : value * scale;
  };
  return node.as_result(scattered(builder, reshaped(builder, node.tensor("self"), shape), updates,
                                  combining_named(node.text("reduce", default_reduction)),
                                  node.flag("include_self", true)));
}

std::vector<ValueId> sort_or_top(AtenNode& node, bool descending) {
  // PyTorch's radix sort is the faster, and only it orders an unstable sort's ties as eager does.
  if (node.may_call_library) throw LeftToLibrary();
  node.ignore({"stable", "sorted", "k"});
  const int dimension = node.dimension("dim", static_cast<int>(node.shape().size()), -1);
  const Sorted found = sorted(node.builder, node.tensor("self"), dimension, descending,
                              node.shape().empty() ? 1 : node.shape()[dimension]);
  return {found.values, found.positions};
}

}  // namespace

void add_indexing_lowerings(Lowerings& table) {
  define(table, "index _unsafe_index",
         [](AtenNode& node) { return indexed(node, node.tensor("self"), node.tensors("indices")); });
  define(table, "embedding", [](AtenNode& node) {
    node.ignore({"padding_idx", "scale_grad_by_freq", "sparse"});  // They shape only the gradient.
    return indexed(node, node.tensor("weight"), {node.tensor("indices")});
  });
  define(table, "gather", [](AtenNode& node) {
    node.ignore({"sparse_grad"});
    return gathered(node, [](const Index& index, int) { return index; });
  });
  define(table, "index_select", [](AtenNode& node) {
    return gathered(node, [](const Index& index, int dimension) { return Index{index[dimension]}; });
  });
  define(table, "index_put _unsafe_index_put", index_put);
  define(table, "scatter scatter_reduce",
         [](AtenNode& node) { return scatter_along(node, node.has("value") ? "value" : "src", false, ""); });
  define(table, "scatter_add", [](AtenNode& node) { return scatter_along(node, "src", false, "add"); });
  define(table, "index_add index_reduce",
         [](AtenNode& node) { return scatter_along(node, "source", true, "add"); });
  define(table, "masked_scatter", masked_scatter);
  table["sort"] = [](AtenNode& node) { return sort_or_top(node, node.flag("descending")); };
  table["topk"] = [](AtenNode& node) { return sort_or_top(node, node.flag("largest", true)); };
}

}  // namespace fusewright
