#include "import/ops/movement.h"

#include <algorithm>
#include <numeric>

#include "import/aten/aten_node.h"
#include "import/ops/scatters.h"

namespace fusewright {
namespace {

Expr from_either_end(Expr place, Expr extent) { return select(less(place, 0), place + extent, place); }

Slice slice_argument(AtenNode& node, ValueId whole, const Shape& part) {
  const int dimension = node.dimension("dim", node.builder.rank(whole));
  const Expr extent = node.builder.shape(whole).at(dimension);
  node.ignore({"end"});  // The part's shape says where it ends.
  const Expr start = node.size("start", 0);
  const Expr clamped = start->range.high < INT32_MIN ? 0
                       : start->range.low > extent->range.high
                           ? extent
                           : clamp(from_either_end(start, extent), 0, extent);
  return {dimension, clamped, part.at(dimension), node.integer("step", 1)};
}

Slice selected_argument(AtenNode& node, ValueId whole) {
  const int dimension = node.dimension("dim", node.builder.rank(whole));
  const Expr extent = node.builder.shape(whole).at(dimension);
  return {dimension,
          node.is_loaded_scalar("index") ? subscript_from(node.operand("index", {}, DType::kI64), extent)
                                         : from_either_end(node.size("index"), extent),
          1};
}

std::vector<ValueId> split_with_sizes(AtenNode& node) {
  const ValueId source = node.tensor("self");
  Slice slice{node.dimension("dim", node.builder.rank(source)), 0, 0};
  std::vector<ValueId> parts;
  for (const Expr count : node.sizes("split_sizes")) {
    slice.start = slice.start + slice.count;
    slice.count = count;
    parts.push_back(sliced(node.builder, source, slice));
  }
  return parts;
}

// The subscripts in `self` of each element of one of its diagonals.
std::function<Index(const Index&)> diagonal_places(AtenNode& node) {
  const int rank = node.builder.rank(node.tensor("self"));
  const int first = node.dimension("dim1", rank, 0);
  const int second = node.dimension("dim2", rank, 1);
  return [=, offset = node.integer("offset")](const Index& index) {
    Index original;
    for (int dimension = 0, next = 0; dimension < rank; ++dimension) {
      const int64_t shift = std::max<int64_t>(dimension == first ? -offset : offset, 0);
      original.push_back(dimension == first || dimension == second ? index.back() + shift : index[next++]);
    }
    return original;
  };
}

// The same for a strided view of the storage that `self` had when it was traced, which must be dense in some
// order.
std::function<Index(const Index&)> strided_places(AtenNode& node) {
  const pt2::TensorType& type = node.type_of("self");
  std::vector<int64_t> order(type.shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](int64_t dimension) { return type.strides[dimension]->range.high; });
  Shape stored;
  for (auto dimension = order.rbegin(); dimension != order.rend(); ++dimension) {
    if (type.shape[*dimension] != 1 && type.strides[*dimension] != element_count(stored))
      throw Unsupported("its operand has gaps or overlaps");
    stored.insert(stored.begin(), type.shape[*dimension]);
  }
  const Expr start = node.size("storage_offset", type.storage_offset) - type.storage_offset;
  node.ignore({"size"});
  return [=, strides = node.sizes("stride")](const Index& index) {
    const Expr offset = std::inner_product(index.begin(), index.end(), strides.begin(), start);
    if (!offset->range.within({0, max_elements(stored) - 1}) && !offset->has_symbol)
      throw Unsupported("it reaches outside its operand");
    const Index in_storage = unflatten(offset, stored);
    Index original(order.size());
    for (size_t each = 0; each < order.size(); ++each) original[order[each]] = in_storage[each];
    return original;
  };
}

// Defines a view, and the operator that writes through it.
void define_view(Lowerings& table, const std::string& name,
                 std::function<Index(const Index&)> (*places)(AtenNode&)) {
  define(table, name, [places](AtenNode& node) {
    return reindexed(node.builder, node.tensor("self"), node.shape(), places(node));
  });
  define(table, name + "_scatter", [places](AtenNode& node) {
    const ValueId source = node.tensor("src");
    const Updates updates{node.builder.shape(source), places(node),
                          std::bind_front(&Builder::at, &node.builder, source)};
    return scattered(node.builder, node.tensor("self"), updates, Combining::kReplace);
  });
}

ValueId pad(PadMode mode, AtenNode& node) {
  const std::vector<Expr> amounts = node.sizes(mode == PadMode::kConstant ? "pad" : "padding");
  Index before(node.shape().size(), 0);
  for (size_t pair = 0; pair < amounts.size() / 2; ++pair)
    before.at(before.size() - 1 - pair) = amounts[2 * pair];
  const Expr fill = cast(node.operand_or(0, "value", {}, node.dtype()), node.dtype());
  return padded(node.builder, node.tensor("self"), node.shape(), before, mode, fill);
}

void add_views(Lowerings& table) {
  define(table, "view _unsafe_view reshape squeeze unsqueeze clone alias detach lift_fresh_copy",
         [](AtenNode& node) {
           node.ignore({"size", "shape", "dim"});
           return reshaped(node.builder, node.tensor("self"), node.shape());
         });
  define(table, "view.dtype", [](AtenNode& node) {
    node.ignore({"dtype"});
    return reinterpreted(node.builder, node.tensor("self"), node.shape(), node.dtype());
  });
  define(table, "expand", [](AtenNode& node) {
    node.ignore({"size", "implicit"});
    return reindexed(node.builder, node.tensor("self"), node.shape(), std::identity());
  });
  define(table, "permute",
         [](AtenNode& node) { return permuted(node.builder, node.tensor("self"), node.integers("dims")); });
  define(table, "slice", [](AtenNode& node) {
    return sliced(node.builder, node.tensor("self"), slice_argument(node, node.tensor("self"), node.shape()));
  });
  define(table, "select", [](AtenNode& node) {
    return node.as_result(
        sliced(node.builder, node.tensor("self"), selected_argument(node, node.tensor("self"))));
  });
  table["split_with_sizes"] = split_with_sizes;
  define_view(table, "diagonal", diagonal_places);
  define_view(table, "as_strided", strided_places);
  define(table, "unfold", [](AtenNode& node) {
    const int dimension = node.dimension("dimension", node.builder.rank(node.tensor("self")));
    const int64_t step = node.integer("step");
    node.ignore({"size"});
    return reindexed(node.builder, node.tensor("self"), node.shape(), [&](Index index) {
      index[dimension] = index[dimension] * step + index.back();
      index.pop_back();
      return index;
    });
  });
}

void add_copies(Lowerings& table) {
  define(table, "slice_scatter", [](AtenNode& node) {
    const Slice slice = slice_argument(node, node.tensor("self"), node.builder.shape(node.tensor("src")));
    return with_slice_replaced(node.builder, node.tensor("self"), node.tensor("src"), slice);
  });
  define(table, "select_scatter", [](AtenNode& node) {
    const Slice slice = selected_argument(node, node.tensor("self"));
    Shape shape = node.shape();
    shape[slice.dimension] = 1;
    return with_slice_replaced(node.builder, node.tensor("self"),
                               reshaped(node.builder, node.tensor("src"), shape), slice);
  });
  define(table, "cat", [](AtenNode& node) {
    std::vector<ValueId> parts;
    for (const auto& part : node.tensors("tensors")) parts.push_back(part.value());
    return joined(node.builder, parts, node.dimension("dim", static_cast<int>(node.shape().size())),
                  node.shape(), node.dtype());
  });
  define(table, "repeat", [](AtenNode& node) {
    const Shape extents = node.builder.shape(node.tensor("self"));
    node.ignore({"repeats"});
    return reindexed(node.builder, node.tensor("self"), node.shape(), [&](Index index) {
      for (size_t back = 1; back <= extents.size(); ++back)
        index.end()[-back] = index.end()[-back] % extents.end()[-back];
      return index;
    });
  });
  define(table, "flip", [](AtenNode& node) {
    const std::vector<int64_t> dimensions = node.integers("dims");
    return reindexed(node.builder, node.tensor("self"), node.shape(), [&](Index index) {
      for (const int64_t each : index.empty() ? std::vector<int64_t>() : dimensions) {
        const int dimension = normalised_dimension(each, static_cast<int>(index.size()));
        index[dimension] = node.shape()[dimension] - 1 - index[dimension];
      }
      return index;
    });
  });
  define(table, "constant_pad_nd", std::bind_front(pad, PadMode::kConstant));
  define(table, "reflection_pad1d reflection_pad2d reflection_pad3d",
         std::bind_front(pad, PadMode::kReflect));
  define(table, "replication_pad1d replication_pad2d replication_pad3d",
         std::bind_front(pad, PadMode::kReplicate));
}

}  // namespace

void add_movement_lowerings(Lowerings& table) {
  add_views(table);
  add_copies(table);
}

}  // namespace fusewright
