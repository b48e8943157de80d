#pragma once

#include "registry/command.h"

namespace fusewright {

// Those that `suite` passes on.
Option backend_option();
Option precision_option();
Option no_library_option();
Option peak_memory_option();

Command export_command();
Command generate_command();
Command trial_worker_command();

}  // namespace fusewright
