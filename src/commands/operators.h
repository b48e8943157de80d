#pragma once

#include "registry/command.h"

namespace fusewright {

Command operators_command();

}  // namespace fusewright
