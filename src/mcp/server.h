#pragma once

#include <vector>

#include "registry/command.h"

namespace fusewright {

// Serves the table as Model Context Protocol tools over standard input and output, until the input ends.
Command mcp_command(const std::vector<Command>& table);

}  // namespace fusewright
