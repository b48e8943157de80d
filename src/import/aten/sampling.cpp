// Dropout, grid sampling, distances between rows, and bags of embeddings.

#include "import/ops/sampling.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "import/aten/aten_node.h"
#include "import/ops/movement.h"
#include "import/ops/random.h"
#include "import/ops/reductions.h"
#include "import/ops/scalars.h"
#include "import/ops/scatters.h"

namespace fusewright {
namespace {

// Whether the elements fill one stretch of memory, in some order of the dimensions.
bool fills_its_memory(const pt2::TensorType& type) {
  std::vector<size_t> left;
  for (size_t dimension = 0; dimension < type.shape.size(); ++dimension) {
    if (type.shape[dimension] != 1) left.push_back(dimension);
  }
  for (Expr stride = 1; !left.empty();) {
    const auto next = std::ranges::find(left, stride, [&](size_t each) { return type.strides[each]; });
    if (next == left.end()) return false;
    stride = stride * type.shape[*next];
    left.erase(next);
  }
  return true;
}

// How many neighbours PyTorch's kernel takes at a time, which decides which number each element gets.
int64_t dropout_lanes(const pt2::TensorType& type) {
  int64_t lanes = fills_its_memory(type) ? std::min(16 / size_of(*type.dtype), 8) : 1;
  const auto divides = [&](Expr size) { return known_size(size % lanes) == 0; };
  while (!divides(type.storage_offset) || !divides(element_count(type.shape))) lanes /= 2;
  return lanes;
}

std::vector<ValueId> dropout(AtenNode& node) {
  Builder& builder = node.builder;
  const DType dtype = compute_type(node.dtype());
  const ValueId source = node.tensor("input");
  const double dropped = node.number("p");
  const bool drops = node.flag("train", true);
  if (!drops || dropped == 1 || max_elements(node.shape()) == 0) {
    return {node.map([&](const Index& index) { return drops ? real(0, dtype) : builder.at(source, index); }),
            node.map([&](const Index&) { return boolean(!drops); }, 1)};
  }
  if (!node.options.draws_as_cuda_does)
    throw Unsupported("only CUDA kernels can draw the random numbers that PyTorch would");
  const pt2::TensorType& type = node.type_of("input");
  const int64_t lanes = dropout_lanes(type);
  const double kept = round_to(dtype, 1 - dropped);
  const DropoutDraws draws(builder, element_count(type.shape), lanes);
  const auto is_kept = [&](const Index& index) {
    return draws.is_below(lanes == 1
                              ? flatten(index, type.shape)
                              : std::inner_product(index.begin(), index.end(), type.strides.begin(), Expr(0)),
                          kept);
  };
  const ValueId mask = node.map(is_kept, 1);
  return {node.map([&](const Index& index) {
            return builder.at(source, index) * promote(builder.at(mask, index), dtype) *
                   real(1 / kept, dtype);
          }),
          mask};
}

ValueId sample_volume(AtenNode& node) {
  const std::array reaches = {GridSampling::kLinear, GridSampling::kNearest, GridSampling::kCubic};
  return grid_sampled(
      node.builder, node.tensor("input"), node.tensor("grid"),
      {reaches.at(node.integer("interpolation_mode")),
       static_cast<GridSampling::Outside>(node.integer("padding_mode")), node.flag("align_corners")});
}

ValueId distances_between_rows(AtenNode& node) {
  Builder& builder = node.builder;
  node.ignore({"compute_mode"});  // By a matmul the result is the same, but for cancellation.
  const DType dtype = compute_type(node.dtype());
  const double p = node.number("p");
  const ValueId left = node.tensor("x1");
  const ValueId right = node.tensor("x2");
  const auto term = [&](const Index& index, const Index& step) {
    Index in_left = index;
    Index in_right = index;
    in_right.end()[-2] = index.back();
    in_left.back() = in_right.back() = step[0];
    const Expr gap = absolute(builder.at(left, in_left) - builder.at(right, in_right));
    return std::vector{p == 0                    ? minimum(math("ceil", gap), 1)
                       : std::isinf(p) || p == 1 ? gap
                                                 : power(gap, real(p, dtype))};
  };
  const ValueId totals = builder.reduce(node.shape(), {builder.shape(left).back()},
                                        simple_monoid(std::isinf(p) ? Op::kMax : Op::kAdd, dtype), term)[0];
  return node.map([&](const Index& index) {
    const Expr total = maximum(builder.at(totals, index), 0);
    return p == 0 || p == 1 || std::isinf(p) ? total
           : p == 2                          ? math("sqrt", total)
                                             : power(total, real(1 / p, dtype));
  });
}

// For each of the indices, how many bags have started at or before it.
ValueId bags_started(Builder& builder, ValueId offsets, Expr count) {
  const ValueId starts = builder.scatter(
      {count + 1}, builder.shape(offsets), Op::kAdd, DType::kI32,
      [&](const Index& step) { return Index{subscript_from(builder.at(offsets, step), count + 1)}; },
      [](const Index&) { return 1; });
  return scanned(builder, starts, 0, simple_monoid(Op::kAdd, DType::kI32));
}

std::vector<ValueId> embedding_bag(AtenNode& node) {
  Builder& builder = node.builder;
  // A scatter takes atomic steps, where PyTorch's kernel walks along each bag.
  if (node.may_call_library) throw LeftToLibrary();
  node.ignore({"scale_grad_by_freq", "sparse", "include_last_offset"});  // The result's shape tells the last.
  const ValueId table = node.tensor("weight");
  const ValueId indices = node.tensor("indices");
  if (builder.rank(indices) != 1) throw Unsupported("its indices are not flat");
  const Expr count = builder.shape(indices)[0];
  const Expr bags = node.shape()[0];
  const int64_t padding = node.integer("padding_idx", -1);
  const DType dtype = compute_type(node.dtype());
  const ValueId started = bags_started(builder, node.tensor("offsets"), count);

  // What belongs to no bag goes to a spare one.
  Updates updates{.shape = {count, node.shape()[1]}};
  updates.target = [&](const Index& index) {
    const Expr bag = builder.at(started, {index[0]}) - 1;
    const Expr is_padding = equal(promote(builder.at(indices, {index[0]}), DType::kI64), padding);
    return Index{subscript_from(select(is_padding, -1, bag), bags + 1), index[1]};
  };
  updates.value = [&](const Index& index) {
    const Expr row = subscript_from(builder.at(indices, {index[0]}), builder.shape(table)[0]);
    return builder.at(table, {row, index[1]}) * node.operand_or(1, "per_sample_weights", {index[0]}, dtype);
  };
  const ValueId empty = builder.map({bags + 1, node.shape()[1]}, dtype, [](const Index&) { return 0; });
  const Combining combining =
      std::array{Combining::kAdd, Combining::kMean, Combining::kMax}.at(node.integer("mode"));
  const ValueId combined = scattered(builder, empty, updates, combining, combining == Combining::kAdd);
  std::vector results = {node.map([&](const Index& index) { return builder.at(combined, index); })};
  // The others serve only the backward pass.
  for (size_t result = 1; result < node.result_count(); ++result)
    results.push_back(node.map([&](const Index&) { return undefined(node.dtype(result)); }, result));
  return results;
}

}  // namespace

void add_sampling_lowerings(Lowerings& table) {
  table["native_dropout"] = dropout;
  define(table, "grid_sampler_3d", sample_volume);
  define(table, "_cdist_forward", distances_between_rows);
  table["_embedding_bag"] = table["_embedding_bag_forward_only"] = embedding_bag;
}

}  // namespace fusewright
