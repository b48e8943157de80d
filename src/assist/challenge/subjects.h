#pragma once

// Turns a model or a user's kernel into a problem that the judge can set.

#include <optional>
#include <string>

#include "assist/challenge/challenge.h"

namespace fusewright {

struct ChallengeSubject {
  Path reference;
  bool is_kernelbench = true;  // Else GPU MODE.
  std::optional<std::string> mode;
  int64_t seed = 0;
};

struct KernelFiles {
  Path kernel;
  std::optional<Path> reference;
  std::optional<Path> test_cases;
  std::string outputs;  // Python that allocates a .cu file's outputs from `inputs`.
};

// Both write what they need under `scratch`, and fill in what they know of `challenge`.
ChallengeSubject model_subject(const Path& model, const std::string& mode, int64_t seed, const Path& scratch,
                               Challenge& challenge);
ChallengeSubject kernel_subject(const KernelFiles& files, const Path& scratch, Challenge& challenge);

// A generated module without the launcher that every one of them carries.
std::string without_support_code(const std::string& module);

}  // namespace fusewright
