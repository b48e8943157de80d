#pragma once

#include <optional>
#include <string>
#include <vector>

#include "jobs/api/api.h"
#include "jobs/file_store.h"
#include "jobs/job.h"

namespace fusewright {

struct JobFilter {
  std::string owner, state;  // Empty for any.
  std::string before;        // A job's id: only those submitted earlier.
  int64_t limit = 50;
};

struct EventPage {
  std::vector<std::string> events;  // As JSON text. A job's events are numbered from 1.
  bool ended = false;               // The job has ended, and these are its last.
};

// Where submitted jobs are kept: a router's database, or a host's folders.
// A job's record is {id, command, owner, state, attempt, worker, submitted_at, started_at, finished_at}.
class JobBoard {
 public:
  virtual ~JobBoard() = default;

  // Does nothing if the id is taken, so that a client may repeat a submission whose answer it lost.
  virtual void submit(const std::string& id, const std::string& owner, const JobSpec& job) = 0;
  virtual std::optional<Json> find(const std::string& id) = 0;  // The record, with "spec" and "result".
  virtual Json list(const JobFilter& filter) = 0;               // Records, newest first.
  virtual void cancel(const std::string& id) = 0;
  virtual EventPage events(const std::string& id, int64_t after, Seconds wait) = 0;
  virtual Json workers() = 0;
};

// The routes that a user's client needs: jobs, their events, files, workers and commands.
void add_job_routes(Api& api, JobBoard& board, const FileStore& files, const std::vector<Command>& commands);

// The job that a request's path names. Another user's looks like no job at all.
Json own_job(JobBoard& board, const Exchange& exchange);

// Throws unless every one has been uploaded.
void require_files(const FileStore& store, const std::vector<JobFile>& files);

}  // namespace fusewright
