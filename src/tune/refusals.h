#pragma once

#include <vector>

#include "base/error.h"
#include "tune/tuner.h"

namespace fusewright {

// A choice that was not measured has not been compiled either, and compilers have faults. This is for when a
// plan has failed to build: each choice that the compiler refuses gives way to the first candidate that it
// takes, and the refusals join its trials. Tells whether any choice changed.
bool replace_refused_choices(const std::vector<const Group*>& groups, const TunerOptions& options,
                             std::vector<Tuned>& tuned, Progress& progress);

// Gives what `build` gives. If that fails by a fault of ours, it runs once more where `mend` changed
// anything.
auto again_if_mended(const auto& build, const auto& mend) {
  try {
    return build();
  } catch (const Error& error) {
    if (error.fault() != Fault::kInternal || !mend()) throw;
  }
  return build();
}

}  // namespace fusewright
