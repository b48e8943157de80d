// Matmul, attention, convolution, pooling and normalisation.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/text.h"
#include "import/aten/aten_node.h"
#include "import/ops/movement.h"
#include "import/ops/reductions.h"
#include "import/ops/windows.h"
#include "ir/attention.h"
#include "ir/tile_limits.h"

namespace fusewright {
namespace {

constexpr int64_t kTinyMultiplications = 1 << 18;
constexpr int64_t kRowsOfTile = 64;
constexpr int64_t kShortestSideOfTile = 8;
// Below these, PyTorch's float32 attention is faster than a fused one, and than one in three kernels.
constexpr int64_t kFewestInFusedAttention = 1 << 26;
constexpr int64_t kFewestInAttentionApart = 1 << 29;
// A library's float32 kernel on a GPU takes several launches' time, however little it has to do.
constexpr int64_t kTinyOnGpu = 1 << 22;

// Generated kernels win where the bytes of one operand are the cost, or the work is too little to matter.
bool library_is_faster(const Builder& builder, ValueId left, ValueId right, const Shape& shape) {
  const int64_t rows = shape.end()[-2]->range.high;
  const int64_t columns = shape.back()->range.high;
  if (!is_float(builder.dtype(left)) || rows == 1 || columns == 1) return false;
  if (max_elements(shape) * builder.shape(left).back()->range.high <= kTinyMultiplications) return false;
  const auto is_narrow_weight = [&](ValueId operand) {
    return builder.is_decoded(operand) || (builder.is_fixed(operand) && size_of(builder.dtype(operand)) == 2);
  };
  const int64_t batches = max_elements(shape) / (rows * columns);
  return !(batches * rows <= kMostSkinnyRows && is_narrow_weight(right)) &&
         !(batches * columns <= kMostSkinnyRows && is_narrow_weight(left));
}

// Split products beat a library's float32 kernels, unless a wide operand must be split at each call for tiles
// that are half empty.
bool splitting_wins(const Builder& builder, ValueId left, ValueId right, const Shape& shape) {
  const int64_t rows = shape.end()[-2]->range.high;
  const int64_t columns = shape.back()->range.high;
  const int64_t depth = builder.shape(left).back()->range.high;
  if (depth < kShortestSideOfTile || max_elements(shape) * depth <= kTinyOnGpu) return true;
  return std::min(rows, columns) >= kShortestSideOfTile &&
         (rows >= kRowsOfTile || columns <= kRowsOfTile / 2 || builder.is_fixed(right));
}

// A library would need the weights unpacked at each call.
bool has_coded_weights(const Builder& builder, ValueId left, ValueId right) {
  return size_of(builder.dtype(left)) == 2 &&
         std::ranges::any_of(std::array{left, right}, [&](ValueId operand) {
           return builder.is_decoded(operand) && builder.is_fixed(operand);
         });
}

ValueId matrix_product(AtenNode& node, const char* left_name, const char* right_name, DType factor_type) {
  Builder& builder = node.builder;
  const ValueId left = node.tensor(left_name);
  const ValueId right = node.tensor(right_name);
  const bool wins_in_float32 =
      factor_type == DType::kF32 && splitting_wins(builder, left, right, node.shape());
  // In 16 bits a library only ties, and then leaves the activation to a kernel of its own.
  const bool wins_by_fusing = size_of(factor_type) == 2 && node.is_activated && builder.is_fixed(right);
  const bool is_ours = node.options.outruns_libraries &&
                       (wins_in_float32 || wins_by_fusing || has_coded_weights(builder, left, right));
  if (node.may_call_library && !is_ours && library_is_faster(builder, left, right, node.shape()))
    throw LeftToLibrary();
  const ValueId sums = builder.contract(node.shape(), builder.shape(left).back(), factor_type,
                                        [&](const Index& index, Expr step) {
                                          Index in_left = index;
                                          Index in_right = index;
                                          in_left.back() = in_right.end()[-2] = step;
                                          return promote(builder.at(left, in_left), factor_type) *
                                                 promote(builder.at(right, in_right), factor_type);
                                        });
  builder.describe_factors(factor_type, node.options.multiplies_in_tf32);
  return sums;
}

ValueId addmm(AtenNode& node) {
  const ValueId product = matrix_product(node, "mat1", "mat2", node.dtype());
  return node.map([&](const Index& index) {
    const Expr scaled = node.builder.at(product, index) * node.operand_or(1, "alpha", index, node.dtype());
    const Expr bias = node.operand("self", index, node.dtype());
    const Expr beta = node.operand_or(1, "beta", index, node.dtype());
    return beta.is_constant(0) ? scaled : scaled + bias * beta;
  });
}

// Of 8-bit floats, with a scale for each tensor or for each row and column.
ValueId scaled_matmul(AtenNode& node) {
  const Builder& builder = node.builder;
  node.ignore({"out_dtype", "use_fast_accum"});
  const auto scale = [&](const char* name, const Shape& for_lines, const Index& index) {
    const ValueId value = node.tensor(name);
    const bool is_single = max_elements(builder.shape(value)) == 1;
    if (!is_single && builder.shape(value) != for_lines) throw Unsupported("it has scales for blocks");
    return promote(builder.at(value, is_single ? Index(builder.rank(value), 0) : index), DType::kF32);
  };
  if (node.has("scale_result") || size_of(node.dtype()) == 1) throw Unsupported("its result has 8 bits");
  const DType left = builder.dtype(node.tensor("self"));
  const ValueId product =
      matrix_product(node, "self", "mat2", left == builder.dtype(node.tensor("mat2")) ? left : DType::kF16);
  return node.map([&](const Index& index) {
    const Expr scaled = builder.at(product, index) * scale("scale_a", {node.shape()[0], 1}, index) *
                        scale("scale_b", {1, node.shape()[1]}, index);
    return node.has("bias") ? scaled + node.operand("bias", index, DType::kF32) : scaled;
  });
}

// A list of one entry stands for that entry in each dimension.
std::vector<int64_t> per_dimension(AtenNode& node, const char* name, size_t spatial,
                                   std::vector<int64_t> otherwise) {
  std::vector<int64_t> values = node.integers(name, std::move(otherwise));
  if (values.size() == 1) values.resize(spatial, values[0]);
  if (values.size() != spatial) throw Unsupported(fmt::format("its '{}' has the wrong length", name));
  return values;
}

Window window_arguments(AtenNode& node, const std::vector<int64_t>& size,
                        const std::vector<int64_t>& default_stride) {
  return {size, per_dimension(node, "stride", size.size(), default_stride),
          per_dimension(node, "padding", size.size(), {0}),
          per_dimension(node, "dilation", size.size(), {1})};
}

Window pooling_window(AtenNode& node, size_t spatial) {
  node.ignore({"ceil_mode"});  // The result's shape says as much.
  const std::vector<int64_t> size = per_dimension(node, "kernel_size", spatial, {});
  return window_arguments(node, size, size);
}

// PyTorch's 16-bit attention is as fast as any. In float32, split products win if the attention is fused, or
// if its heads are so wide that the scores are a small part of its bytes.
bool outruns_pytorchs_attention(const AtenNode& node, const Shape& scores, Expr depth) {
  const int64_t features = depth.as_integer().value_or(1);
  const int64_t columns = node.shape().back().as_integer().value_or(1);
  const int64_t keys = scores.back()->range.high;
  const bool fuses = std::max(features, columns) <= kWidestSplitHead && features % kElementsPerPiece == 0 &&
                     columns % kElementsPerPiece == 0 && scores.back()->range.low > 0 &&
                     keys <= node.builder.longest_whole_row();
  return node.options.outruns_libraries && node.dtype() == DType::kF32 &&
         std::min(scores.end()[-2]->range.high, keys) >= kRowsOfTile &&
         max_elements(scores) >=
             (fuses ? kFewestInFusedAttention : kFewestInAttentionApart) / (features + columns) &&
         (fuses || keys <= features + columns);
}

// As the two matmuls and the softmax, which a pass joins again where it can.
ValueId dot_product_attention(AtenNode& node) {
  Builder& builder = node.builder;
  const auto at = std::bind_front(&Builder::at, &builder);
  const ValueId query = node.tensor("query");
  const ValueId key = node.tensor("key");
  const ValueId value = node.tensor("value");
  const int last = static_cast<int>(node.shape().size()) - 1;
  const Expr depth = builder.shape(query).back();
  const Shape shape = replaced(node.shape(), last, builder.shape(key).end()[-2]);
  if (node.number("dropout_p") != 0) throw Unsupported("it drops weights at random");
  if (node.may_call_library && !outruns_pytorchs_attention(node, shape, depth)) throw LeftToLibrary();

  const bool has_groups = node.flag("enable_gqa");
  const auto of_key = [&](ValueId source, Index index, Expr place, Expr feature) {
    if (has_groups) index[last - 2] = index[last - 2] / (shape[last - 2] / builder.shape(source).end()[-3]);
    return at(source, replaced(replaced(index, last - 1, place), last, feature));
  };
  const ValueId products = builder.contract(shape, depth, node.dtype(), [&](const Index& index, Expr step) {
    return at(query, replaced(index, last, step)) * of_key(key, index, index[last], step);
  });
  const DType wide = compute_type(node.dtype());
  const Expr lowest = real(-INFINITY, wide);
  const Expr scale =
      node.has("scale") ? node.operand("scale", {}, wide) : math("rsqrt", promote(depth, wide));
  const bool is_causal = node.flag("is_causal");
  const std::optional<ValueId> mask =
      node.has("attn_mask") ? std::optional(node.tensor("attn_mask")) : std::nullopt;
  const ValueId scores = builder.map(shape, wide, [&](const Index& index) {
    Expr score = at(products, index) * scale;
    if (mask) {
      score = builder.dtype(*mask) == DType::kBool ? select(at(*mask, index), score, lowest)
                                                   : score + promote(at(*mask, index), wide);
    }
    return is_causal ? select(less_equal(index[last], index[last - 1]), score, lowest) : score;
  });
  ValueId weights = softmax(builder, scores, last, node.dtype(), false);
  if (mask) weights = zero_where_nothing_is_seen(builder, weights, scores);
  return node.as_result(
      builder.contract(node.shape(), shape.back(), node.dtype(), [&](const Index& index, Expr step) {
        return at(weights, replaced(index, last, step)) * of_key(value, index, step, index[last]);
      }));
}

Expr per_channel(AtenNode& node, const char* name, double otherwise, const Index& index, DType dtype) {
  return node.operand_or(otherwise, name, {index.at(1)}, dtype);
}

// Sweeps serve a few output channels well, but not many that tensor cores would share the input between.
bool is_beyond_tiles(const Window& window, bool is_transposed, Expr columns) {
  return columns->range.high >= kFewestColumnsOfTiles &&
         (std::ranges::max(window.size) > kMostTaps ||
          (is_transposed && std::ranges::max(window.stride) > kMostPhases));
}

ValueId convolve(AtenNode& node) {
  const bool has_tiles =
      node.dtype() == DType::kF32 ? node.options.convolves_in_tf32 : size_of(node.dtype()) == 2;
  if (node.may_call_library && is_float(node.dtype()) && !(node.options.outruns_libraries && has_tiles))
    throw LeftToLibrary();
  const ValueId weight = node.tensor("weight");
  const Shape filter = node.builder.shape(weight);
  std::vector<int64_t> size;
  std::transform(filter.begin() + 2, filter.end(), std::back_inserter(size), known_size);
  node.ignore({"output_padding"});
  const Window window = window_arguments(node, size, {1});
  const bool is_transposed = node.flag("transposed");
  const int64_t groups = node.integer("groups", 1);
  if (node.may_call_library && is_float(node.dtype()) &&
      is_beyond_tiles(window, is_transposed, node.shape()[1] / groups))
    throw LeftToLibrary();
  const ValueId sums = (is_transposed ? transposed_convolution : convolution)(
      node.builder, node.tensor("input"), weight, node.shape(), window, groups);
  node.builder.describe_factors(node.dtype(), node.options.convolves_in_tf32);
  return node.map([&](const Index& index) {
    const Expr sum = node.builder.at(sums, index);
    return node.has("bias") ? sum + per_channel(node, "bias", 0, index, node.dtype()) : sum;
  });
}

std::vector<int64_t> dimensions_from(int64_t first, int64_t end) {
  std::vector<int64_t> dimensions(end - first);
  std::iota(dimensions.begin(), dimensions.end(), first);
  return dimensions;
}

struct Statistics {
  Moments moments;
  ValueId inverse_deviation;

  Expr normalise(const Builder& builder, Expr element, const Index& index) const {
    return moments.scaled_deviation(builder, element, builder.at(inverse_deviation, index), index);
  }
};

Statistics statistics(AtenNode& node, ValueId source, const ReducedDimensions& over) {
  Builder& builder = node.builder;
  const Moments found = moments(builder, over, source);
  const DType dtype = builder.dtype(found.mean);
  return {found, builder.map(over.kept(), dtype, [&](const Index& index) {
            return math("rsqrt", builder.at(found.squared_deviations, index) / promote(over.count(), dtype) +
                                     real(node.number("eps"), dtype));
          })};
}

// Applies whichever of the weight and bias there are, and adds the statistics that PyTorch also returns.
std::vector<ValueId> norm_results(AtenNode& node, const Statistics& found, const ElementFunction& normalised,
                                  const std::function<Index(const Index&)>& affine_index) {
  const ValueId result = node.map([&](const Index& index) {
    const Expr scaled = normalised(index) * node.operand_or(1, "weight", affine_index(index), node.dtype());
    return node.has("bias") ? scaled + node.operand("bias", affine_index(index), node.dtype()) : scaled;
  });
  return {result, node.as_result(found.moments.mean, 1), node.as_result(found.inverse_deviation, 2)};
}

Index channel_of(const Index& index) { return {index.at(1)}; }

std::vector<ValueId> layer_norm(AtenNode& node) {
  const ValueId source = node.tensor("input");
  const int rank = node.builder.rank(source);
  const ReducedDimensions over(node.shape(),
                               dimensions_from(rank - std::ssize(node.sizes("normalized_shape")), rank));
  const Statistics found = statistics(node, source, over);
  return norm_results(
      node, found,
      [&](const Index& index) {
        return found.normalise(node.builder, node.builder.at(source, index), index);
      },
      std::identity());
}

std::vector<ValueId> group_norm(AtenNode& node) {
  const ValueId source = node.tensor("input");
  const Expr channels_per_group = node.size("C") / node.size("group");
  const Shape grouped = {node.size("N"), node.size("group"), channels_per_group * node.size("HxW")};
  const Statistics found = statistics(node, reshaped(node.builder, source, grouped), {grouped, {2}});
  const auto normalised = [&](const Index& index) {
    return found.normalise(node.builder, node.builder.at(source, index),
                           {index[0], index[1] / channels_per_group, 0});
  };
  return norm_results(node, found, normalised, channel_of);
}

std::vector<ValueId> batch_norm_in_eval(AtenNode& node) {
  Builder& builder = node.builder;
  const DType dtype = compute_type(node.dtype());
  node.ignore({"momentum"});
  const ValueId scale = builder.map({node.shape().at(1)}, dtype, [&](const Index& index) {
    return math("rsqrt", node.operand("running_var", index, dtype) + real(node.number("eps"), dtype)) *
           node.operand_or(1, "weight", index, dtype);
  });
  std::vector results = {node.map([&](const Index& index) {
    const Expr centred =
        node.operand("input", index, dtype) - per_channel(node, "running_mean", 0, index, dtype);
    return centred * builder.at(scale, channel_of(index)) + per_channel(node, "bias", 0, index, dtype);
  })};
  // The saved statistics mean nothing in this mode.
  for (const size_t result : {1, 2})
    results.push_back(node.map([&](const Index&) { return undefined(node.dtype(result)); }, result));
  return results;
}

std::vector<ValueId> batch_norm(AtenNode& node) {
  if (!node.flag("training")) throw Unsupported("it is not in training mode");
  Builder& builder = node.builder;
  const ValueId source = node.tensor("input");
  const ReducedDimensions over(node.shape(), concatenated({0}, dimensions_from(2, builder.rank(source))));
  const Statistics found = statistics(node, source, over);
  const auto normalised = [&](const Index& index) {
    return found.normalise(builder, builder.at(source, index), index);
  };
  std::vector results = norm_results(node, found, normalised, channel_of);
  const double momentum = node.number("momentum");
  if (!node.has("running_mean")) return results;
  const DType dtype = builder.dtype(found.moments.mean);
  const auto update = [&](const char* name, ValueId sum, Expr divisor) {
    const ValueId flat = reshaped(builder, sum, {node.shape()[1]});
    const auto blend = [&](const Index& index) {
      return node.operand(name, index, dtype) * real(1 - momentum, dtype) +
             builder.at(flat, index) / promote(divisor, dtype) * real(momentum, dtype);
    };
    results.push_back(node.map(blend, results.size()));
  };
  update("running_mean", found.moments.mean, 1);
  update("running_var", found.moments.squared_deviations, over.count() - 1);
  return results;
}

void add_pooling(Lowerings& table, int spatial) {
  table[fmt::format("max_pool{}d_with_indices", spatial)] = [=](AtenNode& node) {
    const Window window = pooling_window(node, spatial);
    return std::vector{node.as_result(max_pool(node.builder, node.tensor("self"), node.shape(), window)),
                       max_pool_positions(node.builder, node.tensor("self"), node.shape(), window)};
  };
  define(table, fmt::format("avg_pool{}d", spatial), [=](AtenNode& node) {
    const auto divisor =
        node.has("divisor_override") ? std::optional(node.integer("divisor_override")) : std::nullopt;
    return average_pool(node.builder, node.tensor("self"), node.shape(), pooling_window(node, spatial),
                        node.flag("count_include_pad", true), divisor);
  });
  define(table, fmt::format("_adaptive_avg_pool{}d", spatial), [=](AtenNode& node) {
    node.ignore({"output_size"});
    return adaptive_pool(node.builder, node.tensor("self"), node.shape(), spatial, Op::kAdd);
  });
  table[fmt::format("adaptive_max_pool{}d", spatial)] = [=](AtenNode& node) {
    node.ignore({"output_size"});
    return std::vector{adaptive_pool(node.builder, node.tensor("self"), node.shape(), spatial, Op::kMax),
                       adaptive_max_pool_positions(node.builder, node.tensor("self"), node.shape(), spatial)};
  };
}

}  // namespace

void add_layer_lowerings(Lowerings& table) {
  define(table, "mm bmm _int_mm",
         [](AtenNode& node) { return node.as_result(matrix_product(node, "self", "mat2", node.dtype())); });
  define(table, "addmm", addmm);
  define(table, "_scaled_mm", scaled_matmul);
  define(table, "scaled_dot_product_attention", dot_product_attention);
  define(table, "convolution", convolve);
  add_pooling(table, 2);
  add_pooling(table, 3);
  table["native_layer_norm"] = layer_norm;
  table["native_group_norm"] = group_norm;
  table["_native_batch_norm_legit_no_training"] = batch_norm_in_eval;
  table["_native_batch_norm_legit_functional"] = table["_native_batch_norm_legit.no_stats"] = batch_norm;
}

}  // namespace fusewright
