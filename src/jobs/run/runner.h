#pragma once

#include <string>
#include <vector>

#include "registry/command.h"

namespace fusewright {

inline constexpr const char* kRunJobCommand = "run-job";

// The child's side of a job. `file` holds {command, options, tree, folder}. It writes one JSON event a line
// to standard output, and last of all {"result": ...}. Only standard streams are used, since srun carries
// no others.
void run_job_file(const Path& file, const std::vector<Command>& commands);

// Removes and returns the start of `text`, short of a UTF-8 character that is not complete yet.
std::string take_whole_characters(std::string& text);

}  // namespace fusewright
