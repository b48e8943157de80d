#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "jobs/client/api_client.h"
#include "jobs/file_store.h"
#include "jobs/run/sandbox.h"

namespace fusewright {

struct WorkerSettings {
  JobTarget router;
  Connector connector;  // Null to dial the router's URL.
  Path folder;          // Cached files, running jobs and workspaces.
  std::string name;     // In place of the host's.
  Tags tags;
  std::optional<int64_t> gpu_id;  // Only this GPU, and not all.
  std::optional<JobSandbox> sandbox;
  Seconds job_time_limit{86'400};
};

// Takes jobs from a router, one at a time for each GPU of this machine.
class Worker {
 public:
  Worker(WorkerSettings settings, Progress& log);

  // Returns once it has drained. Throws if the router turns it away.
  void run();

  // Takes no more jobs, and lets those in hand finish. May be called from any thread.
  void drain() { draining_ = true; }

  bool has_registered() const { return registered_ >= slots_.size(); }

 private:
  void serve_slot(const WorkerInfo& slot);
  void take_jobs(const WorkerInfo& slot, const std::string& id, ApiClient& client);
  bool run_assignment(const Json& assignment, const WorkerInfo& slot, const std::string& id, Seconds lease);
  void clear_out_old_files() const;

  WorkerSettings settings_;
  Progress& log_;
  FileStore files_;
  std::vector<WorkerInfo> slots_;
  std::atomic<bool> draining_ = false;
  std::atomic<size_t> registered_ = 0;
};

}  // namespace fusewright
