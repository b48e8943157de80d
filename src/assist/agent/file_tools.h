#pragma once

#include <string>
#include <vector>

#include "registry/command.h"

namespace fusewright {

// list_files, read_file, write_file and edit_file. permissions.h decides where they may reach.
std::vector<Command> file_tools();

bool is_file_tool(const Command& tool);

}  // namespace fusewright
