#pragma once

// A norm's statistics are imported as one reduction over the monoid of moments. That has a division in each
// step, so it is kept only where it merges the summaries of a product's tiles.

#include "ir/graph.h"
#include "passes/target.h"

namespace fusewright {

// Takes the moments of each part of a concatenation apart, so that a part which many of them hold is read
// once.
void distribute_moments(Graph& graph);

// Where the normalised value cannot be made by the kernel that finds the moments, rewrites it as
// x * scale + shift with both stored. That is cheap enough for the next convolution to do as it loads.
void fold_normalisations(Graph& graph);

// Replaces the others by sums: of the elements, and then of their deviations from that mean and of their
// squares.
void chain_moments(Graph& graph, const Target& target);

}  // namespace fusewright
