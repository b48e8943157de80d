#pragma once

#include "jobs/api/job_routes.h"

namespace fusewright {

inline constexpr const char* kHostJobCommand = "host-job";
inline constexpr const char* kHostHardwareCommand = "host-hardware";

// How a client wants its jobs run on a host.
struct HostSettings {
  std::string python;
  std::vector<std::string> srun;  // Empty unless jobs go through Slurm.

  static HostSettings from_json(const Json& json);
  Json to_json() const;
};

// The jobs of a machine with no router. Each is a folder and a process of its own, so it outlives the session
// that submitted it, and no database has to be locked on a cluster's network file system.
class HostBoard : public JobBoard {
 public:
  explicit HostBoard(HostSettings settings);

  const FileStore& files() const { return files_; }

  void submit(const std::string& id, const std::string& owner, const JobSpec& job) override;
  std::optional<Json> find(const std::string& id) override;
  Json list(const JobFilter& filter) override;
  void cancel(const std::string& id) override;
  EventPage events(const std::string& id, int64_t after, Seconds wait) override;
  Json workers() override;

 private:
  void expire();

  HostSettings settings_;
  FileStore files_;
  // Where the last call to events() stopped.
  std::string read_job_;
  int64_t read_events_ = 0, read_bytes_ = 0;
};

// The process of one submitted job: waits for a free GPU, runs it, and records its result.
void run_host_job(const std::string& id);

Path host_folder();

}  // namespace fusewright
