#pragma once

#include <vector>

#include "registry/command.h"

namespace fusewright {

// Lets each command of `table` that needs hardware run on any target, and adds the commands that manage
// targets, jobs, workers, tokens and workspaces. A command needs no code of its own for this: its files
// travel by the kinds of its options.
std::vector<Command> with_fleet(std::vector<Command> table);

// The commands of a whole table that a job may name, without the options that say where to run.
std::vector<Command> job_commands(std::vector<Command> table);

}  // namespace fusewright
