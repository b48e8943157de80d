#pragma once

// Reading between a tensor's elements.

#include "import/ops/builder.h"

namespace fusewright {

// The element nearest to a whole-numbered position.
Expr nearest_inside(Expr position, Expr extent);

// How much an element counts at a distance, for linear interpolation or for cubic with coefficient `a`.
Expr interpolation_weight(Expr distance, std::optional<double> cubic);

struct GridSampling {
  enum Reach { kNearest, kLinear, kCubic };  // In elements, to each side.
  enum Outside { kZeros, kBorder, kReflection };

  Reach reach;
  Outside outside;
  bool aligns_corners;
};

// The source is [batch, channels, space...], and the grid [batch, points..., coordinates from -1 to 1], with
// the last dimension's coordinate first.
ValueId grid_sampled(Builder& builder, ValueId source, ValueId grid, const GridSampling& sampling);

}  // namespace fusewright
