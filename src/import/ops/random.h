#pragma once

// The random numbers of PyTorch's CUDA generator, worked out inside kernels.

#include <array>

#include "import/ops/builder.h"

namespace fusewright {

// The module's own function that takes numbers from the generator: python/fusewright/_module/draws.py.
inline constexpr std::string_view kReserveDraws = "fusewright.reserve_draws.default";

// Philox 4x32 with ten rounds, over uint32 values.
std::array<Expr, 4> philox(std::array<Expr, 4> counter, std::array<Expr, 2> key);

// The numbers that one call of PyTorch's dropout kernel would draw for `count` elements.
class DropoutDraws {
 public:
  // Each of that kernel's threads takes `lanes` neighbouring elements at a time.
  DropoutDraws(Builder& builder, Expr count, int64_t lanes);

  // Whether the element's uniform number lies below `probability`.
  Expr is_below(Expr position, double probability) const;

 private:
  Builder& builder_;
  Expr count_;
  int64_t lanes_;
  ValueId state_;
};

// Makes as few calls of kReserveDraws as keep the generator's order, as early as can be, so that they part no
// kernels.
void gather_draws(Graph& graph);

}  // namespace fusewright
