#include <algorithm>

#include "import/aten/aten_node.h"
#include "import/ops/movement.h"

namespace fusewright {
namespace {

Index part_of(const Index& index, size_t first, size_t count) {
  return {index.begin() + static_cast<int64_t>(first), index.begin() + static_cast<int64_t>(first + count)};
}

// NumPy's advanced indexing. The index tensors broadcast together; their dimensions take the place of those
// indexed if those are adjacent, and otherwise come first.
ValueId indexed(AtenNode& node, ValueId source, std::vector<std::optional<ValueId>> indices) {
  Builder& builder = node.builder;
  const Shape extents = builder.shape(source);
  indices.resize(extents.size());
  std::vector<size_t> chosen;
  for (size_t dimension = 0; dimension < indices.size(); ++dimension) {
    if (!indices[dimension]) continue;
    if (size_of(builder.dtype(*indices[dimension])) == 1) throw Unsupported("it indexes by a mask");
    chosen.push_back(dimension);
  }
  if (chosen.empty()) return node.as_result(source);
  const size_t index_rank = node.shape().size() + chosen.size() - extents.size();
  const size_t first = chosen.back() - chosen.front() + 1 == chosen.size() ? chosen.front() : 0;
  return reindexed(builder, source, node.shape(), [&](const Index& index) {
    const Index others = concatenated(part_of(index, 0, first),
                                      part_of(index, first + index_rank, index.size() - first - index_rank));
    Index original;
    for (size_t dimension = 0, next = 0; dimension < extents.size(); ++dimension) {
      original.push_back(indices[dimension] ? subscript_from(builder.at(*indices[dimension],
                                                                        part_of(index, first, index_rank)),
                                                             extents[dimension])
                                            : others[next++]);
    }
    return original;
  });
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

// Only `x[mask] = value`, which is a select.
ValueId index_put(AtenNode& node) {
  Builder& builder = node.builder;
  const auto indices = node.tensors("indices");
  const ValueId values = node.tensor("values");
  const bool is_masked = !indices.empty() && indices.back() &&
                         builder.dtype(*indices.back()) == DType::kBool &&
                         std::ranges::count(indices, std::optional<ValueId>()) + 1 == std::ssize(indices);
  if (!is_masked || max_elements(builder.shape(values)) != 1 || node.flag("accumulate"))
    throw Unsupported("it scatters");
  const ValueId value = reshaped(builder, values, {});
  return node.map([&](const Index& index) {
    const Expr mask =
        builder.at(*indices.back(), part_of(index, indices.size() - 1, builder.rank(*indices.back())));
    return select(mask, promote(builder.at(value, {}), node.dtype()), builder.at(node.tensor("self"), index));
  });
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
  define(table, "index_put", index_put);
}

}  // namespace fusewright
