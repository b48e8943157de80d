#include "jobs/worker/worker.h"

#include <future>
#include <thread>

#include "base/text.h"
#include "jobs/fields.h"
#include "jobs/run/supervisor.h"
#include "jobs/worker/lease.h"
#include "support/crypto.h"

namespace fusewright {
namespace {

constexpr std::chrono::days kWorkerKeepsFor{7};

std::string machine_id(const Path& folder) {
  const Descriptor lock = lock_file(folder / "machine.lock", true);
  if (!std::filesystem::exists(folder / "machine")) write_file(folder / "machine", random_hex(16));
  return std::string(trim(read_file(folder / "machine")));
}

std::vector<WorkerInfo> slots_for(const WorkerSettings& settings) {
  std::vector<WorkerInfo> slots = detect_workers();
  if (settings.gpu_id) {
    const Needs chosen{.tags = {{kGpuIdTag, std::to_string(*settings.gpu_id)}}};
    if (!chosen.met_by_any(slots)) throw input_error("this machine has no GPU {}", *settings.gpu_id);
    std::erase_if(slots, [&](const WorkerInfo& slot) { return !chosen.met_by(slot); });
  }
  for (const auto& [key, value] : settings.tags) {
    if (is_own_tag(key)) throw input_error("a worker sets the tag '{}' itself; choose another key", key);
  }
  for (WorkerInfo& slot : slots) {
    if (!settings.name.empty()) slot.name.replace(0, host_name().size(), settings.name);
    slot.tags.insert(settings.tags.begin(), settings.tags.end());
    slot.tags[kMachineTag] = machine_id(settings.folder);
  }
  return slots;
}

Path prepared_folder(const Path& folder) {
  create_private_folder(folder);
  for (const char* part : {"jobs", "caches"}) std::filesystem::create_directories(folder / part);
  return std::filesystem::canonical(folder);
}

void fetch_inputs(const JobSpec& job, const FileStore& files, ApiClient& client, const Lease& lease) {
  for (const JobFile& file : job.files) {
    if (lease.is_lost() || files.use(file.sha256)) continue;
    client.download(file.sha256, [&](const ByteSource& source) { files.add(source, file.sha256); });
  }
}

void send_outputs(const Json& result, const FileStore& files, ApiClient& client) {
  std::vector<LocalFile> outputs;
  for (const JobFile& file : files_from_json(array_field(result, "outputs")))
    outputs.push_back({file, files.path_of(file.sha256)});
  client.upload(outputs);
}

void leave_router(const WorkerSettings& settings, const std::string& id) {
  Progress quiet;
  try {
    ApiClient client(settings.router, quiet, settings.connector);
    client.silence_limit = Seconds(5);
    client.call("DELETE", "/workers/" + id);
  } catch (const Error&) {
    return;  // The router forgets a silent worker by itself.
  }
}

JobSite site_for(const std::string& owner, const WorkerInfo& slot, const WorkerSettings& settings) {
  check_name(owner, "job's owner");
  // Each owner's compiled code is kept apart, so that one cannot leave a kernel for another to run.
  const Path cache = settings.folder / "caches" / owner;
  std::filesystem::create_directories(cache);
  JobSite site{.folder = settings.folder / "jobs" / random_hex(16),
               .workspaces = settings.folder / "workspaces" / owner,
               .environment = device_environment(slot),
               .inherit_environment = false};
  site.environment.insert({{"XDG_CACHE_HOME", cache},
                           {"XDG_CONFIG_HOME", site.folder / "config"},
                           {"XDG_DATA_HOME", site.folder / "data"},
                           {"TRITON_CACHE_DIR", cache / "triton"},
                           {"TORCHINDUCTOR_CACHE_DIR", cache / "inductor"},
                           {"TORCH_EXTENSIONS_DIR", cache / "extensions"},
                           {"CUDA_CACHE_PATH", cache / "cuda"}});
  site.environment.merge(job_environment());
  if (settings.sandbox) {
    site.launcher = [&settings, cache](std::vector<Path> writable) {
      writable.push_back(cache);
      return settings.sandbox->launcher(writable);
    };
  }
  return site;
}

}  // namespace

Worker::Worker(WorkerSettings settings, Progress& log)
    : settings_(std::move(settings)),
      log_(log),
      files_((settings_.folder = prepared_folder(settings_.folder)) / "files"),
      slots_(slots_for(settings_)) {}

void Worker::run() {
  std::vector<std::future<void>> slots;
  slots.reserve(slots_.size());
  for (const WorkerInfo& slot : slots_)
    slots.push_back(std::async(std::launch::async, [&] { serve_slot(slot); }));
  for (std::future<void>& slot : slots) {
    do {
      clear_out_old_files();
    } while (slot.wait_for(std::chrono::hours(1)) == std::future_status::timeout);
  }
  for (std::future<void>& slot : slots) slot.get();
}

void Worker::clear_out_old_files() const {
  files_.expire(kWorkerKeepsFor);
  // What a killed worker left. Another worker may share the folder, so only those past the time limit go.
  const auto now = std::filesystem::file_time_type::clock::now();
  std::error_code gone;
  for (const auto& entry : std::filesystem::directory_iterator(settings_.folder / "jobs", gone)) {
    if (now - entry.last_write_time(gone) > settings_.job_time_limit + std::chrono::days(1))
      remove_tree(entry.path());
  }
}

void Worker::serve_slot(const WorkerInfo& slot) {
  ApiClient client(settings_.router, log_, settings_.connector);
  client.keep_trying = [&](Seconds) { return !draining_; };
  while (!draining_) {
    const std::string id = random_hex(16);
    // Leaving the router's list at once keeps new jobs from counting on this worker, and ends a waiting
    // claim.
    const std::jthread leaver([&](const std::stop_token& stop) {
      while (!draining_ && !stop.stop_requested()) std::this_thread::sleep_for(Seconds(0.05));
      leave_router(settings_, id);
      if (stop.stop_requested()) return;
      while (!stop.stop_requested()) std::this_thread::sleep_for(Seconds(0.05));
      leave_router(settings_, id);  // A registration may have been on its way.
    });
    try {
      take_jobs(slot, id, client);
    } catch (const NetworkError&) {
      return;  // Only a draining worker gives up.
    } catch (const HttpError& error) {
      if (error.status() >= 500) {
        log_.note(error.what());
        std::this_thread::sleep_for(Seconds(1));
        continue;
      }
      drain();
      throw;
    } catch (...) {
      drain();
      throw;
    }
  }
}

// Returns to drain, or to start again under a new id.
void Worker::take_jobs(const WorkerInfo& slot, const std::string& id, ApiClient& client) {
  std::optional<Seconds> lease;
  while (!draining_) {
    if (!lease) {
      lease =
          Seconds(field<int64_t>(client.call("PUT", "/workers/" + id, slot.to_json()), "lease_ms") / 1000.0);
      log_.note(fmt::format("Registered {}", slot.describe()));
      ++registered_;
      continue;
    }
    Json answer;
    try {
      answer = client.call("POST", "/workers/" + id + "/claim");
    } catch (const HttpError& error) {
      if (error.status() != 404) throw;
      lease.reset();
      continue;
    }
    const Json& assignment = object_field(answer, "job");
    if (!assignment.empty() && !run_assignment(assignment, slot, id, *lease)) return;
  }
}

// False if the router would take no result: under the same id it would hand this job back for ever.
bool Worker::run_assignment(const Json& assignment, const WorkerInfo& slot, const std::string& id,
                            Seconds lease_time) {
  Progress quiet;
  ApiClient client(settings_.router, quiet, settings_.connector),
      heartbeats(settings_.router, quiet, settings_.connector);
  const auto job_id = field<std::string>(assignment, "id");
  Lease lease(heartbeats, job_id, {{"worker", id}, {"attempt", field<int64_t>(assignment, "attempt")}},
              lease_time);
  client.keep_trying = [&](Seconds elapsed) {
    return !lease.is_lost() && (!draining_ || elapsed < 2 * lease_time);
  };

  Json result;
  try {
    const JobSpec job = JobSpec::from_json(object_field(assignment, "spec"));
    const auto owner = field<std::string>(assignment, "owner");
    log_.note(fmt::format("{} started job {}: {} for {}", slot.name, job_id, job.command, owner));
    const auto deadline = std::chrono::steady_clock::now() + settings_.job_time_limit;
    const auto is_late = [&] { return std::chrono::steady_clock::now() > deadline; };
    JobSite site = site_for(owner, slot, settings_);
    site.on_event = [&](const Json& event) { lease.add_event(event); };
    site.should_stop = [&] { return lease.is_lost() || is_late(); };

    fetch_inputs(job, files_, client, lease);
    result = supervise_job(job, files_, site);
    if (result.contains("error") && is_late()) {
      throw environment_error("the job ran past this worker's limit of {} s",
                              settings_.job_time_limit.count());
    }
    send_outputs(result, files_, client);
  } catch (const std::exception& error) {
    result = error_result(error);
  }

  try {
    lease.finish(client, result);
    log_.note(fmt::format("{} finished job {}", slot.name, job_id));
  } catch (const Error& error) {
    log_.note(fmt::format("{} dropped job {}: {}", slot.name, job_id, error.what()));
    const auto* refusal = dynamic_cast<const HttpError*>(&error);
    return refusal != nullptr && refusal->status() == 409;
  }
  return true;
}

}  // namespace fusewright
