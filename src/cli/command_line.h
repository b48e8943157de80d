#pragma once

#include <string>
#include <vector>

#include "registry/command.h"

namespace fusewright {

struct Invocation {
  const Command* command = nullptr;  // Null when only help or the version was asked for.
  Json options;                      // As typed; resolve_arguments checks them.
  bool as_json = false;
  std::string help;
};

Invocation parse_command_line(const std::vector<Command>& commands, int argc, const char* const* argv);

std::string value_name(const Option& option);  // What stands for its value in the help: "FILE".

}  // namespace fusewright
