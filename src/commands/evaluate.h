#pragma once

#include <vector>

#include "registry/command.h"

namespace fusewright {

// `evaluate gpumode`, `evaluate kernelbench`, `evaluate make-template` and `suite`.
std::vector<Command> judging_commands();

}  // namespace fusewright
