#pragma once

// Moves files between a FileStore and a job's tree. A job may have planted links there, so none is followed.

#include <vector>

#include "jobs/file_store.h"
#include "jobs/job.h"

namespace fusewright {

// Writes the files that the tree lacks or holds otherwise, and returns their paths.
std::vector<std::string> place_files(const FileStore& store, const std::vector<JobFile>& files,
                                     const Path& tree);

// Stores the declared outputs that the job made or changed.
std::vector<JobFile> collect_outputs(const JobSpec& job, const Path& tree, const FileStore& store);

// Carries out a create, sync or delete on the workspace kept in `folder`, and returns the job's result.
Json change_workspace(const JobSpec& job, const Path& folder, const FileStore& store);

// The tree of the workspace kept in `folder`. Throws if there is none.
Path workspace_tree(const Path& folder);

}  // namespace fusewright
