#pragma once

#include "registry/command.h"

namespace fusewright {

Command roofline_command();

}  // namespace fusewright
