#pragma once

#include "registry/command.h"

namespace fusewright {

Command profile_analyze_command();
Command profile_run_command();

}  // namespace fusewright
