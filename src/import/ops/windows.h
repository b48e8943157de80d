#pragma once

// Operators that slide a window over the last dimensions of a tensor: convolutions and pooling.

#include "import/ops/builder.h"

namespace fusewright {

// One entry per spatial dimension.
struct Window {
  std::vector<int64_t> size;
  std::vector<int64_t> stride;
  std::vector<int64_t> padding;  // In front. What lies behind follows from the result's shape.
  std::vector<int64_t> dilation;
};

// Both take [batch, channels, ...] and give sums without bias. The weight is [out, in / groups, ...], or
// [in, out / groups, ...] when transposed.
ValueId convolution(Builder& builder, ValueId input, ValueId weight, const Shape& shape, const Window& window,
                    int64_t groups);
ValueId transposed_convolution(Builder& builder, ValueId input, ValueId weight, const Shape& shape,
                               const Window& window, int64_t groups);

ValueId max_pool(Builder& builder, ValueId input, const Shape& shape, const Window& window);
// Where each maximum was, counted over the spatial dimensions.
ValueId max_pool_positions(Builder& builder, ValueId input, const Shape& shape, const Window& window);

// Without a `divisor`, divides by the part of the window that lies within the input, or within its padding.
ValueId average_pool(Builder& builder, ValueId input, const Shape& shape, const Window& window,
                     bool counts_padding, std::optional<int64_t> divisor);

// Over windows that together cover the last `spatial` dimensions. `op` is kAdd for the mean, or kMax.
ValueId adaptive_pool(Builder& builder, ValueId input, const Shape& shape, int spatial, Op op);
ValueId adaptive_max_pool_positions(Builder& builder, ValueId input, const Shape& shape, int spatial);

}  // namespace fusewright
