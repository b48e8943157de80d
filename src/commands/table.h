#pragma once

#include <vector>

#include "registry/command.h"

namespace fusewright {

// Every command, in the order that the help lists them. Each face is a thin layer over this.
std::vector<Command> command_table();

}  // namespace fusewright
