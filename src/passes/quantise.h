#pragma once

// int8 for the matmuls and convolutions that multiply an activation by a weight. A weight has one scale per
// output channel, and an activation one in all.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "passes/products.h"

namespace fusewright {

// The operator that a Map which makes codes is said to come from.
inline constexpr const char* kQuantiseOrigin = "quantise";

struct Int8Layer {
  std::string name;
  size_t node;
  Expr activation;  // Both are loads.
  Expr weight;
};

struct Int8Range {
  float largest = 0;  // Magnitudes above it are clipped.
  bool is_signed = true;

  float scale() const { return largest / (is_signed ? 127.0F : 255.0F); }
};

// They hold for this graph until it is next changed.
std::vector<Int8Layer> find_int8_layers(Graph& graph);

// Rounds the operands of each layer that has a range, and makes it sum integers.
void quantise_layers(Graph& graph, std::span<const Int8Layer> layers,
                     std::span<const std::optional<Int8Range>> ranges);

// Makes the rounding a choice at each run, in floats, so that one build can try many choices. The graph gains
// an input that holds, for each layer, its scale or else 0, and whether it is signed.
ValueId simulate_int8_layers(Graph& graph, std::span<const Int8Layer> layers, const std::string& input_name);

// Where a product's operands are both integers times scales that are constant along the sum, as after
// DequantizeLinear, sums the integers in int32 and scales afterwards. Gives the names of those layers.
std::vector<std::string> use_integer_products(Graph& graph);

}  // namespace fusewright
