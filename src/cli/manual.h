#pragma once

#include <vector>

#include "registry/command.h"

namespace fusewright {

// `fusewright manual`, which prints docs/commands.md from `commands`.
Command manual_command(const std::vector<Command>& commands);

}  // namespace fusewright
