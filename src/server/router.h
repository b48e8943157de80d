#pragma once

#include <array>
#include <atomic>
#include <thread>

#include "jobs/store/job_queue.h"
#include "server/assistant.h"
#include "server/guard.h"

namespace fusewright {

struct RouterSettings {
  std::string database;  // A postgresql:// URL, or empty for SQLite.
  Path folder;
  QueuePolicy policy;
  std::vector<std::string> host_names;
  std::optional<ModelSettings> language_model;
};

// The API over a job store, and the store's upkeep.
class Router {
 public:
  Router(const RouterSettings& settings, std::vector<Command> table, Progress& log);

  Api& api() { return api_; }  // More routes may be added before it is served.
  JobQueue& queue() { return queue_; }
  TokenStore& tokens() { return tokens_; }
  SessionStore& sessions() { return sessions_; }
  const Guard& guard() const { return guard_; }

 private:
  void add_worker_routes();
  void add_token_routes();
  void add_service_routes();
  std::string metrics();
  void keep_up(const std::stop_token& stop, Progress& log);

  std::vector<Command> table_, job_commands_;
  JobQueue queue_;
  FileStore files_;
  TokenStore tokens_;
  SessionStore sessions_;
  Guard guard_;
  Assistant assistant_;
  Api api_;
  std::array<std::atomic<int64_t>, 600> answers_by_status_{};
  std::jthread upkeep_;
};

}  // namespace fusewright
