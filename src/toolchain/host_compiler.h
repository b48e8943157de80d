#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace fusewright {

// The flags that CPU kernels are built with, here and in a generated module.
const std::vector<std::string>& cpu_kernel_flags();

// The machine's C++ compiler: $CXX, or the first of c++, g++ and clang++.
class HostCompiler {
 public:
  HostCompiler();  // Throws an environment error if there is none.

  const Path& program() const { return program_; }
  const std::string& version() const { return version_; }

  // A shared library for this CPU, from the cache if it is there.
  Path compile(const std::string& source) const;

 private:
  Path program_;
  std::string version_;
};

}  // namespace fusewright
