#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "jobs/api/job_routes.h"
#include "jobs/store/database.h"
#include "jobs/store/wakeups.h"

namespace fusewright {

struct QueuePolicy {
  int64_t lease_ms = 30'000;  // A worker that is silent for this long is lost.
  int64_t max_attempts = 3;
  int64_t keep_ms = 7 * 86'400'000;  // For ended jobs, and for files since their last use.
  int64_t max_queued = 100'000;
};

// One worker's try at one job. Each write names it, so a worker that lost the job can change nothing.
struct Attempt {
  std::string job, worker;
  int64_t number = 0;
};

// The jobs and workers of a router. All state is in the database, so any router may answer any request.
class JobQueue : public JobBoard {
 public:
  JobQueue(std::unique_ptr<Database> database, QueuePolicy policy);

  Database& database() { return *database_; }
  const QueuePolicy& policy() const { return policy_; }

  void submit(const std::string& id, const std::string& owner, const JobSpec& job) override;
  std::optional<Json> find(const std::string& id) override;
  Json list(const JobFilter& filter) override;
  void cancel(const std::string& id) override;
  EventPage events(const std::string& id, int64_t after, Seconds wait) override;
  Json workers() override;

  void add_worker(const std::string& id, const WorkerInfo& info);
  void remove_worker(const std::string& id);  // It is given no more jobs, and may finish the one it has.

  // The oldest job that the worker can run, as {id, owner, attempt, spec}. A worker that already holds a job
  // gets that one again, since the first answer may have been lost.
  std::optional<Json> claim(const std::string& worker, Seconds wait, const std::function<bool()>& has_left);

  // Renews the lease and appends events; `first` of this attempt's came before them. These two throw an
  // HttpError 409 if the attempt no longer holds the job. Both may be repeated.
  void heartbeat(const Attempt& attempt, int64_t first, const Json& events);
  void finish(const Attempt& attempt, const Json& result);

  // The upkeep that each router does on a timer.
  void recover_lost_jobs();
  void wake_idle_workers();
  void expire(const FileStore& files);

  void wake_all_requests();  // So that they see that their connections have closed.

 private:
  std::optional<Json> try_claim(const std::string& worker, const WorkerInfo& info, Wakeups::Waiter& waiter);
  bool can_run(const WorkerInfo& info, const std::string& needs);
  Needs choose_queue(const JobSpec& job);

  QueuePolicy policy_;
  Wakeups idle_workers_, watchers_;
  std::atomic<int64_t> queued_ = 0;
  std::mutex needs_mutex_;
  std::map<std::string, Needs> parsed_needs_;
  std::unique_ptr<Database> database_;  // Last, so that its listener stops first.
};

// Shared by the files that implement JobQueue.
namespace queue_detail {
// A notification's first letter. A job's needs, a job's id or a worker's id follows.
inline constexpr char kQueued = 'q', kChanged = 'c', kRemoved = 'r';
void append_events(Sql& sql, const std::string& job, const std::vector<std::string>& events);
std::string note_event(const std::string& message);
}  // namespace queue_detail

}  // namespace fusewright
