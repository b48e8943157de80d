#pragma once

#include "registry/command.h"

namespace fusewright {

Command doctor_command();

}  // namespace fusewright
