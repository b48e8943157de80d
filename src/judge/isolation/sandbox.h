#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "support/process.h"
#include "support/scratch.h"

namespace fusewright {

struct SandboxNeeds {
  std::vector<Path> readable;  // Stays in view even under the home folder or /tmp.
  std::string cache_key;       // Only code with the same key shares compiled kernels.
  std::optional<int> gpu;
  bool bubblewrap = true;  // If it works on this machine.
  bool trusted = false;    // A baseline: no bubblewrap, and a cache that others may use at the same time.
};

// Where untrusted code runs: a scratch folder, an environment with only what compilers need, and, under
// bubblewrap, no network, no other processes, and a read-only file system without home or temporary folders.
class Sandbox {
 public:
  explicit Sandbox(SandboxNeeds needs);

  ProcessOptions options_for(const std::vector<std::string>& command) const;
  bool has_bubblewrap() const { return why_no_bubblewrap_.empty(); }
  const std::string& why_no_bubblewrap() const { return why_no_bubblewrap_; }

 private:
  void claim_cache();
  std::vector<std::string> bubblewrap_command() const;

  SandboxNeeds needs_;
  ScratchFolder scratch_;
  Path cache_;
  Descriptor cache_lock_;
  std::string why_no_bubblewrap_;
};

}  // namespace fusewright
