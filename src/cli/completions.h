#pragma once

#include <vector>

#include "registry/command.h"

namespace fusewright {

// `fusewright completions SHELL`, whose script is made from `commands`.
Command completions_command(const std::vector<Command>& commands);

}  // namespace fusewright
