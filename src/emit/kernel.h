#pragma once

#include <string>
#include <vector>

#include "base/embedded.h"
#include "emit/code_writer.h"
#include "plan/plan.h"
#include "schedule/program.h"

namespace fusewright {

struct KernelContext {
  std::string name;
  std::string comment;  // Whole lines of it.
  bool is_gpu = false;
  int symbol_count = 0;
  const std::vector<Slot>& slots;
};

struct EmittedKernel {
  Kernel kernel;
  std::vector<int> slots;  // Those that it takes, in order.
  Expr blocks;
  int threads = 1;
  int shared_bytes = 0;
};

EmittedKernel emit_kernel(const SweepProgram& program, const KernelContext& context);
EmittedKernel emit_kernel(const SkinnyProgram& program, const KernelContext& context);
EmittedKernel emit_kernel(const MatrixProgram& program, const KernelContext& context);
EmittedKernel emit_kernel(const TiledProgram& program, const KernelContext& context);
EmittedKernel emit_kernel(const AttentionProgram& program, const KernelContext& context);
EmittedKernel emit_kernel(const TileProgram& program, const KernelContext& context);
EmittedKernel emit_kernel(const DotProgram& program, const KernelContext& context);

// Puts a signature around a finished body. A CPU's body sees `first_block` and `end_block`.
EmittedKernel wrap_as_kernel(const CodeWriter& body, const std::vector<Store>& stores, int threads,
                             const KernelContext& context, int cluster = 1, int resident_blocks = 0);

// The same for Triton, after the functions that the body calls.
EmittedKernel wrap_as_triton_kernel(const CodeWriter& body, const std::string& functions,
                                    const KernelContext& context);

// The hand-written headers that kernels name.
std::span<const EmbeddedFile> kernel_headers();

}  // namespace fusewright
