#pragma once

#include <vector>

#include "registry/command.h"

namespace fusewright {

Command generate_with_llm(const std::vector<Command>& table);
Command optimize_command(const std::vector<Command>& table);
Command agent_command(const std::vector<Command>& tools);

}  // namespace fusewright
