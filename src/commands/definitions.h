#pragma once

#include "registry/command.h"

namespace fusewright {

// `generate`, which then also takes a definition file, and runs itself once for each scenario of it.
Command accepting_definitions(Command generate);

Command evaluate_definition_command();

}  // namespace fusewright
