#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "jobs/client/api_client.h"

namespace fusewright {

// Keeps a worker's hold on a job by heartbeats, on a thread of its own. They also carry the job's events.
class Lease {
 public:
  // `attempt` is {worker, attempt}, as each call must say it.
  Lease(ApiClient& heartbeats, const std::string& job, Json attempt, Seconds duration);

  void add_event(Json event);

  // The router has said that the job was cancelled or given to another. Silence does not count.
  bool is_lost() const { return lost_; }

  // Sends the last events and then the result.
  void finish(ApiClient& client, const Json& result);

 private:
  void beat(const std::stop_token& stop, ApiClient& client, Seconds interval);
  void send_heartbeat(ApiClient& client);

  std::string path_;
  Json attempt_;
  std::atomic<bool> lost_ = false;
  std::mutex sending_;
  int64_t sent_ = 0;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Json> unsent_;
  std::jthread thread_;
};

}  // namespace fusewright
