#pragma once

#include <vector>

#include "registry/command.h"

namespace fusewright {

std::vector<Command> corpus_commands();

}  // namespace fusewright
