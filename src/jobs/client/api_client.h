#pragma once

#include <functional>
#include <string>
#include <vector>

#include "jobs/client/targets.h"
#include "jobs/file_io.h"
#include "jobs/job.h"
#include "support/http_client.h"

namespace fusewright {

// A job's file, and where its bytes are on this machine.
struct LocalFile {
  JobFile file;
  Path source;
};

// Calls a target's API. Every call is safe to repeat, so it is repeated when the target is out of reach.
// For one thread at a time.
class ApiClient {
 public:
  ApiClient(const JobTarget& target, Progress& progress, Connector connector = nullptr);

  // Whether to try again after being out of touch for this long. By default: for 10 minutes, but only once
  // the target has answered, so that a wrong address fails at once.
  std::function<bool(Seconds)> keep_trying;
  Seconds silence_limit{60};

  const JobTarget& target() const { return target_; }

  // `path` is under /api/v1. A refusal throws an HttpError with the target's message.
  Json call(const std::string& method, const std::string& path, const Json& body = nullptr);

  // Sends those that the target lacks, and returns how many bytes that took.
  int64_t upload(const std::vector<LocalFile>& files);

  // `store` may be called more than once, each time with the file from its start.
  void download(const std::string& sha256, const std::function<void(const ByteSource&)>& store);

  // Passes on each of a job's events once. Returns its record if it has ended, and null if not.
  Json read_events(const std::string& id, bool until_ended, const std::function<void(const Json&)>& on_event);

 private:
  void with_retries(const std::function<void()>& attempt);
  HttpResponse send(HttpRequest request);

  JobTarget target_;
  Progress& progress_;
  std::string prefix_;
  HttpClient http_;
  int64_t answers_ = 0;
};

}  // namespace fusewright
