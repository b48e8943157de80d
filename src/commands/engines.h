#pragma once

#include "registry/command.h"

namespace fusewright {

// prepare, compile, verify, and the dataset commands.
std::vector<Command> engine_commands();

}  // namespace fusewright
