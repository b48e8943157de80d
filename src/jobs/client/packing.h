#pragma once

#include <string>
#include <vector>

#include "jobs/client/api_client.h"

namespace fusewright {

// A job, and where on this machine its files are.
struct PackedJob {
  JobSpec spec;
  std::vector<LocalFile> files;
};

// Gathers what a command reads: the paths that its options name, what those depend on, and `includes`.
// Also checks that its outputs can be written here, so that nothing is lost after the work is done.
PackedJob pack_job(const Command& command, Json options, const std::vector<std::string>& includes);

// Every file under `folder` that .gitignore does not exclude, by its path from there.
std::vector<LocalFile> pack_folder(const Path& folder, Progress& progress);

}  // namespace fusewright
