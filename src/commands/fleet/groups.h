#pragma once

#include <string>
#include <vector>

#include "registry/command.h"

namespace fusewright {

std::vector<Command> job_list_commands();
std::vector<Command> target_commands();
std::vector<Command> token_commands();
std::vector<Command> worker_commands();
std::vector<Command> workspace_commands();

// "3 min ago", for a time in milliseconds since 1970.
std::string format_age(const Json& time);

}  // namespace fusewright
