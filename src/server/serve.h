#pragma once

#include <vector>

#include "registry/command.h"

namespace fusewright {

// `serve`: the router, which offers those of `table` that need hardware as jobs.
Command serve_command(const std::vector<Command>& table);

}  // namespace fusewright
