#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <optional>
#include <thread>

#include "assist/llm/model_settings.h"
#include "jobs/store/job_queue.h"

namespace fusewright {

// What the router does with its language model. The model is called from here, so no worker holds its key.
//
// A challenge tries to beat the kernel of a definition's job. It runs on a thread, each proposal is judged
// as a job of its own, and the record is a file that any router of the same data folder can read.
class Assistant {
 public:
  static constexpr size_t kMostChallenges = 16;

  Assistant(std::optional<ModelSettings> model, JobQueue& queue, const FileStore& files, Path folder);

  void add_routes(Api& api);
  std::optional<std::string> model_name() const;

 private:
  struct Running {
    std::string job;
    std::atomic<bool> has_ended = false;
    std::jthread thread;
  };

  const ModelSettings& model() const;
  Path file_of(const std::string& job, const char* suffix) const { return folder_ / (job + suffix); }
  Json record_of(const std::string& job) const;
  void start(const Json& job);
  void forget_expired() const;

  std::optional<ModelSettings> model_;
  JobQueue& queue_;
  const FileStore& files_;
  Path folder_;
  std::mutex mutex_;
  std::list<Running> running_;
};

}  // namespace fusewright
