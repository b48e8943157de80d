#pragma once

#include <string>
#include <vector>

#include "import/pt2/program.h"
#include "ir/recurrence.h"

namespace fusewright::pt2 {

struct ImportOptions {
  // Whether an operator may stay a PyTorch call, because it has no lowering or the library's kernel is
  // faster.
  bool may_call_library = true;
  int64_t longest_whole_row = kLongestRowOfOneBlock;  // See Target.
  bool outruns_libraries = false;                     // At convolutions, and at float32 matmuls.
  bool convolves_in_tf32 = false;
  bool multiplies_in_tf32 = false;
  std::optional<LoopKernels> loops;  // Without them, a recurrent layer is a call or is unrolled.
  bool draws_as_cuda_does = false;
};

// The graph's inputs are the program's tensor arguments, in order, and its outputs the program's tensor
// outputs. Throws one input error that lists every operator that cannot be compiled, each with its source
// line.
Graph import_program(const Program& program, const ImportOptions& options);

}  // namespace fusewright::pt2
