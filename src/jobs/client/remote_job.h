#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "jobs/client/api_client.h"
#include "jobs/client/packing.h"

namespace fusewright {

// The target for a job with these needs: the one named, else the default, else the first that meets them.
// Nothing if none does; `why_none` then lists what there is.
std::optional<JobTarget> choose_target(const std::optional<std::string>& name, const Needs& needs,
                                       std::string& why_none);

// Passes a job's progress on until it ends, and returns its record.
Json follow_job(ApiClient& client, const std::string& id, Progress& progress);

// While it lives, Ctrl-C cancels the jobs added to it. A lost terminal does not: they go on, as if detached.
class CancelOnInterrupt {
 public:
  explicit CancelOnInterrupt(JobTarget target);
  ~CancelOnInterrupt();
  void add(const std::string& id);

 private:
  JobTarget target_;
  std::mutex mutex_;
  std::vector<std::string> ids_;
  InterruptOverride override_;
};

// Uploads the job's files, submits it, and returns its id.
std::string submit_job(ApiClient& client, const PackedJob& job, Progress& progress,
                       CancelOnInterrupt* cancel = nullptr);

// Submits a job and follows it to its end.
Json run_job(ApiClient& client, const PackedJob& job, Progress& progress);

// Writes an ended job's outputs at the paths that were `asked_for`; the job cannot choose any other.
std::vector<Path> fetch_outputs(ApiClient& client, const Json& record,
                                const std::vector<std::string>& asked_for, Progress& progress);
std::vector<Path> fetch_outputs_into(ApiClient& client, const Json& record, const Path& folder,
                                     Progress& progress);

// The report of an ended job, or its error thrown.
Report report_of(const Json& record);

// What this machine remembers of a job that it submitted, for `jobs get`.
struct Receipt {
  std::string target;
  std::vector<std::string> outputs;
};
std::optional<Receipt> find_receipt(const std::string& id);

}  // namespace fusewright
