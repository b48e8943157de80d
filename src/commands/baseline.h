#pragma once

#include "registry/command.h"

namespace fusewright {

Command baseline_run_command();

}  // namespace fusewright
