#pragma once

#include "registry/command.h"

namespace fusewright {

Command export_command();
Command generate_command();
Command trial_worker_command();

}  // namespace fusewright
