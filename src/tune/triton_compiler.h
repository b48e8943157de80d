#pragma once

#include <string>

#include "toolchain/plan_compiler.h"

namespace fusewright {

// Compiles Triton kernels ahead of time, so that they can be launched, checked and timed like any others.
struct TritonCompiler {
  std::string version;  // Triton's.
  std::string target;   // "cuda:90" or "hip:gfx942".

  // Gives one binary per kernel, and fills in the shared memory that each step needs. After its own
  // arguments, each kernel takes `kHiddenArguments` pointers, which may be null.
  std::vector<std::string> compile(Plan& plan) const;

  static constexpr int kHiddenArguments = 2;
};

}  // namespace fusewright
