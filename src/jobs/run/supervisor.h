#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "jobs/file_store.h"
#include "jobs/job.h"

namespace fusewright {

// What one attempt may add to a job's events. Past it they are dropped, and the job goes on.
inline constexpr size_t kMaxEventBytes = 32 << 20;

// Where and how one job runs.
struct JobSite {
  Path folder;      // The job's own. It is removed afterwards.
  Path workspaces;  // Those of the job's owner.
  // The words before the job's command line, such as srun's or bubblewrap's, given the folders it writes to.
  std::function<std::vector<std::string>(const std::vector<Path>& writable)> launcher;
  std::map<std::string, std::string> environment;
  bool inherit_environment = true;

  std::function<void(const Json& event)> on_event;
  std::function<bool()> should_stop;
};

// Lays out the job's files, which `store` must hold, runs it in a child, and puts its outputs in `store`.
// Returns its result; any failure is one too.
Json supervise_job(const JobSpec& job, const FileStore& store, const JobSite& site);

}  // namespace fusewright
