#pragma once

#include <string>

#include "base/shared_library.h"

namespace fusewright {

// "sm_80", or "sm_90a" for Hopper, whose own instructions need the suffix.
std::string cuda_architecture(int capability);

// NVIDIA's run-time compiler. It needs no GPU, and may be called from several threads.
class Nvrtc {
 public:
  explicit Nvrtc(const std::string& library_path);

  std::string version() const;

  // A cubin, from the cache if it is there. Throws an internal error that holds the compiler's log.
  std::string compile(const std::string& source, const std::string& architecture) const;

 private:
  std::string run_compiler(const std::string& source, const std::string& architecture) const;

  SharedLibrary library_;
};

}  // namespace fusewright
