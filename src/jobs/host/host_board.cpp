#include "jobs/host/host_board.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <thread>

#include "base/text.h"
#include "jobs/fields.h"
#include "jobs/host/daemon.h"
#include "jobs/run/supervisor.h"
#include "support/crypto.h"
#include "support/settings.h"

namespace fusewright {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::days kHostKeepsFor{7};
constexpr Seconds kHostPollPause{0.05};

Path job_folder(const std::string& id) { return host_folder() / "jobs" / id; }

Json read_record(const std::string& id) {
  const Path file = job_folder(id) / "record.json";
  Json record = parse_json(read_file(file), file.string());
  if (field<int64_t>(record, "schema_version") != 1)
    throw input_error("{} is from a newer release: upgrade this client", file.string());
  return record;
}

void write_record(const Json& record) {
  write_file(job_folder(record["id"]) / "record.json", dump_json(record));
}

void end_record(Json& record, const Json& result) {
  const bool cancelled = result.contains("error") && fs::exists(job_folder(record["id"]) / "cancel");
  record["state"] = cancelled ? "cancelled" : result["passed"] == true ? "succeeded" : "failed";
  record["result"] = cancelled ? Json() : result;
  record["finished_at"] = now_ms();
}

// Waits until one of this machine's matching GPUs is free, and holds it. Empty if `should_stop` came first.
Descriptor hold_free_gpu(const Needs& needs, WorkerInfo& chosen, const std::function<bool()>& should_stop) {
  const std::vector<WorkerInfo> workers = detect_workers();
  fs::create_directories(host_folder() / "locks");
  for (; !should_stop(); std::this_thread::sleep_for(kHostPollPause)) {
    for (const WorkerInfo& worker : workers) {
      if (!needs.met_by(worker)) continue;
      chosen = worker;
      if (Descriptor lock = lock_file(host_folder() / "locks" / worker.name, false)) return lock;
    }
  }
  return Descriptor();
}

Json run_recorded_job(Json& record) {
  const Path folder = job_folder(record["id"]);
  const JobSpec job = JobSpec::from_json(record["spec"]);
  const HostSettings settings = HostSettings::from_json(record["settings"]);
  const Descriptor events(
      ::open((folder / "events").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  JobSite site{
      .folder = folder / "run",
      .workspaces = host_folder() / "workspaces",
      .launcher = [&](const std::vector<Path>&) { return settings.srun; },
      .on_event =
          [&](const Json& event) { write_all(events.get(), dump_json(event) + "\n", folder / "events"); },
      .should_stop = [&] { return fs::exists(folder / "cancel"); }};

  WorkerInfo worker{.name = host_name()};
  Descriptor gpu;
  // Slurm hands out GPUs itself, and moving a workspace's files needs none.
  if (settings.srun.empty() && (!job.in_workspace() || job.command == kWorkspaceExec)) {
    gpu = hold_free_gpu(job.needs, worker, site.should_stop);
    site.environment = device_environment(worker);
    if (!job.in_workspace())
      site.on_event({{"type", "note"}, {"message", "Running on " + worker.describe()}});
  }
  if (!settings.python.empty()) site.environment["FUSEWRIGHT_PYTHON"] = settings.python;
  record.update(
      {{"state", "running"}, {"attempt", 1}, {"worker", worker.to_json()}, {"started_at", now_ms()}});
  write_record(record);
  return supervise_job(job, FileStore(host_folder() / "files"), site);
}

}  // namespace

Path host_folder() { return data_folder() / "host"; }

HostSettings HostSettings::from_json(const Json& json) {
  std::string python = field<std::string>(json, "python");
  if (python.starts_with("~/")) python.replace(0, 1, environment_variable("HOME").value_or("~"));
  // A job runs in another folder, where a relative path would lead nowhere.
  return {python.empty() ? "" : find_program(python).value_or(python).string(),
          array_field(json, "srun").get<std::vector<std::string>>()};
}

Json HostSettings::to_json() const { return {{"python", python}, {"srun", srun}}; }

HostBoard::HostBoard(HostSettings settings)
    : settings_(std::move(settings)),
      files_((create_private_folder(host_folder()), host_folder() / "files")) {
  fs::create_directories(host_folder() / "jobs");
}

void HostBoard::submit(const std::string& id, const std::string& owner, const JobSpec& job) {
  const Descriptor submitting = lock_file(host_folder() / "submit.lock", true);
  if (fs::exists(job_folder(id) / "lock")) return;
  if (settings_.srun.empty() && !job.needs.empty()) {
    if (const auto found = detect_workers(); !job.needs.met_by_any(found))
      throw HttpError(409, explain_no_match(job.needs, found));
  }
  expire();
  write_record({{"schema_version", 1},
                {"id", id},
                {"command", job.command},
                {"owner", owner},
                {"state", "queued"},
                {"attempt", 0},
                {"worker", nullptr},
                {"submitted_at", now_ms()},
                {"started_at", nullptr},
                {"finished_at", nullptr},
                {"spec", job.to_json()},
                {"result", nullptr},
                {"settings", settings_.to_json()}});
  Daemon(job_folder(id)).start({kHostJobCommand, id});
}

std::optional<Json> HostBoard::find(const std::string& id) {
  if (!fs::exists(job_folder(id) / "lock")) return std::nullopt;
  const Daemon process(job_folder(id));
  const bool was_running = process.is_running();  // Asked first, since it writes its record before it ends.
  Json record = read_record(id);
  if (!was_running && !has_ended(record["state"].get<std::string>())) {
    end_record(record,
               error_result(environment_error("the job's process on {} died, perhaps with the machine.\n{}",
                                              host_name(), process.log_tail())));
  }
  record.erase("settings");
  return record;
}

Json HostBoard::list(const JobFilter& filter) {
  std::vector<Json> records;
  for (const auto& entry : fs::directory_iterator(host_folder() / "jobs")) {
    std::optional<Json> record = find(entry.path().filename());
    if (!record) continue;
    for (const char* detail : {"schema_version", "spec", "result"}) record->erase(detail);
    records.push_back(std::move(*record));
  }
  std::ranges::sort(records, std::greater(),
                    [](const Json& record) { return record["submitted_at"].get<int64_t>(); });
  Json page = Json::array();
  bool reached = filter.before.empty();
  for (const Json& record : records) {
    if (reached && page.size() < filter.limit && (filter.state.empty() || record["state"] == filter.state))
      page.push_back(record);
    reached = reached || record["id"] == filter.before;
  }
  return page;
}

void HostBoard::cancel(const std::string& id) {
  const Daemon process(job_folder(id));
  if (process.is_running()) write_file(job_folder(id) / "cancel", "");
  for (int polls = 0; polls < 80 && process.is_running(); ++polls)
    std::this_thread::sleep_for(kHostPollPause);
}

EventPage HostBoard::events(const std::string& id, int64_t after, Seconds wait) {
  if (id != read_job_ || after < read_events_)
    std::tie(read_job_, read_events_, read_bytes_) = std::tuple(id, 0, 0);
  const auto deadline = std::chrono::steady_clock::now() + wait;
  EventPage page;
  while (true) {
    const bool was_running = Daemon(job_folder(id)).is_running();
    std::ifstream file(job_folder(id) / "events");
    file.seekg(read_bytes_);
    // A line that ends at the end of the file is still being written.
    for (std::string line; page.events.size() < 100 && std::getline(file, line) && !file.eof();) {
      read_bytes_ += line.size() + 1;
      if (++read_events_ > after) page.events.push_back(line);
    }
    page.ended = !was_running && page.events.size() < 100;
    if (page.ended || !page.events.empty() || std::chrono::steady_clock::now() >= deadline) return page;
    std::this_thread::sleep_for(kHostPollPause);
  }
}

Json HostBoard::workers() {
  if (settings_.srun.empty()) {
    Json found = Json::array();
    for (const WorkerInfo& worker : detect_workers()) found.push_back(worker.to_json());
    return found;
  }
  std::vector<std::string> command = settings_.srun;
  command.insert(command.end(), {own_executable(), kHostHardwareCommand});
  const ProcessResult result = run_process({.command = command}, Seconds(600));
  for (const std::string& line : split(result.output, '\n')) {
    if (line.starts_with("[{")) return parse_json(line, "srun's output");
  }
  throw environment_error(
      "srun {}: {}\nThe nodes must share the home folder. Add ?gres=none to the URL if they have no GPU.",
      result.timed_out ? "got no node in 10 minutes" : result.status.describe(),
      last_lines(result.output, 5));
}

void HostBoard::expire() {
  const auto oldest = fs::file_time_type::clock::now() - kHostKeepsFor;
  std::error_code gone;
  for (const auto& entry : fs::directory_iterator(host_folder() / "jobs")) {
    if (entry.last_write_time(gone) < oldest && !Daemon(entry.path()).is_running()) remove_tree(entry.path());
  }
  files_.expire(kHostKeepsFor);
}

void run_host_job(const std::string& id) {
  Daemon::keep_lock_from_children();
  if (!is_hex(id, kJobIdDigits)) throw input_error("'{}' is not a job's id", id);
  Json record = read_record(id);
  Json result;
  try {
    result = run_recorded_job(record);
  } catch (const std::exception& error) {
    result = error_result(error);
  }
  end_record(record, result);
  write_record(record);
}

}  // namespace fusewright
