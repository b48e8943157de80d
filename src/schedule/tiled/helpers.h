#pragma once

// The small kernels that run ahead of a tiled one, and the scales that they find for float16 operands.

#include <functional>
#include <optional>
#include <string>

#include "passes/target.h"
#include "schedule/program.h"

namespace fusewright {

class HelperKernels {
 public:
  HelperKernels(Candidate& candidate, const Target& target) : candidate_(candidate), target_(target) {}

  int add_slot(const std::string& name, DType dtype, Expr count);
  // It runs when the weights are prepared if the factor is fixed, and else at each call.
  void add(const FactorTraits& traits, Sweeps sweeps, std::optional<SweepSchedule> schedule = {});

  // A power of two at each of `lines`, from the sizes of the factor's elements along it. Its sign is
  // explained at unscale_and_mend() in cuda/device/tiled_epilogues.cuh.
  Expr measure(const FactorTraits& traits, const Index& lines, Expr depth,
               const std::function<Expr(Expr k)>& factor);
  // One power of two for the whole left factor, from a few of its elements. The kernel also clears a flag.
  Expr sample(const TiledForm& form, int flag_slot);

 private:
  Candidate& candidate_;
  const Target& target_;
};

// The inverse of such a power of two, which is finite for zero.
Expr inverse_of_scale(Expr scale);

}  // namespace fusewright
