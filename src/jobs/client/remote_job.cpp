#include "jobs/client/remote_job.h"

#include <csignal>

#include "base/text.h"
#include "jobs/client/output_sink.h"
#include "jobs/fields.h"
#include "support/crypto.h"
#include "support/settings.h"

namespace fusewright {
namespace {

Path receipts_folder() { return data_folder() / "receipts"; }

void save_receipt(const std::string& id, const Receipt& receipt) {
  create_private_folder(data_folder());
  write_file(receipts_folder() / id,
             dump_json({{"schema_version", 1}, {"target", receipt.target}, {"outputs", receipt.outputs}}));
  if (!id.starts_with('0')) return;  // One job in sixteen clears out the old ones.
  std::error_code gone;
  const auto oldest = std::filesystem::file_time_type::clock::now() - std::chrono::days(90);
  for (const auto& entry : std::filesystem::directory_iterator(receipts_folder())) {
    if (entry.last_write_time(gone) < oldest) std::filesystem::remove(entry, gone);
  }
}

void show_event(const Json& event, Progress& progress) {
  const auto type = field<std::string>(event, "type");
  if (type == "stage") progress.stage(event.value("title", ""));
  if (type == "note") progress.note(event.value("message", ""));
  if (type == "advance") progress.advance(field<int64_t>(event, "done"), field<int64_t>(event, "total"));
  if (type != "output") return;
  std::string text = event.value("text", "");
  if (auto* sink = dynamic_cast<OutputSink*>(&progress))
    return sink->output(event.value("stream", "") != "stdout", text);
  if (text.ends_with('\n')) text.pop_back();
  progress.note(text);
}

void download_to(ApiClient& client, const JobFile& file, const Path& path) {
  std::error_code absent;
  const std::filesystem::file_status existing = std::filesystem::status(path, absent);
  if (std::filesystem::is_other(existing)) {  // Such as /dev/stdout, which must not be renamed over.
    client.download(file.sha256, [&](const ByteSource& source) {
      std::string contents;
      source([&](std::string_view block) { contents += block; });
      write_file(path, contents);
    });
    return;
  }
  const Path destination = std::filesystem::weakly_canonical(std::filesystem::absolute(path));
  client.download(file.sha256, [&](const ByteSource& source) {
    IncomingFile incoming(destination, !absent           ? static_cast<mode_t>(existing.permissions())
                                       : file.executable ? 0777
                                                         : 0666);
    incoming.fill(source, file.sha256);
    incoming.commit(destination.filename());
  });
}

std::vector<Path> download_outputs(ApiClient& client, const Json& record,
                                   const std::function<Path(const std::string&)>& place, Progress& progress) {
  const std::vector<JobFile> files = files_from_json(array_field(object_field(record, "result"), "outputs"));
  std::vector<Path> paths;
  paths.reserve(files.size());
  for (const JobFile& file : files) paths.push_back(place(file.path));
  if (!files.empty()) progress.stage("Downloading the results");
  for (size_t i = 0; i < files.size(); ++i) {
    download_to(client, files[i], paths[i]);
    progress.advance(i + 1, files.size());
  }
  return paths;
}

std::vector<WorkerInfo> hardware_of(const JobTarget& target) {
  if (!target.is_router()) return target.is_local() ? detect_workers() : target.hardware;
  Progress quiet;
  return workers_from_json(array_field(ApiClient(target, quiet).call("GET", "/workers"), "workers"));
}

}  // namespace

std::optional<JobTarget> choose_target(const std::optional<std::string>& name, const Needs& needs,
                                       std::string& why_none) {
  JobTarget first = find_target(name);
  // A router or a host checks for itself. Only Slurm cannot, since no node is at hand until the job runs.
  const bool checks_itself = !first.is_local() && (!first.url.starts_with("slurm") || first.hardware.empty());
  if (needs.empty() || (name && checks_itself)) return first;

  std::vector<JobTarget> candidates = {first};
  if (!name && !first.is_local()) candidates.emplace_back();
  for (const auto& [other, stored] : name ? std::map<std::string, JobTarget>() : TargetBook::load().targets) {
    if (other != first.name) candidates.push_back(find_target(other));
  }
  why_none = fmt::format("no target matches {}. These are there:", needs.describe());
  for (const JobTarget& target : candidates) {
    try {
      const std::vector<WorkerInfo> workers = hardware_of(target);
      if (needs.met_by_any(workers)) return target;
      why_none += fmt::format(
          "\n  {}: {}", target.name,
          workers.empty() ? "no worker" : join(workers, ", ", std::mem_fn(&WorkerInfo::describe)));
    } catch (const Error& error) {
      why_none += fmt::format("\n  {}", error.what());
    }
  }
  return std::nullopt;
}

std::string submit_job(ApiClient& client, const PackedJob& job, Progress& progress,
                       CancelOnInterrupt* cancel) {
  const std::string id = random_hex(kJobIdDigits);

  // Asking first spares an upload that no worker could use. It also makes contact, after which calls are
  // retried.
  const Json answer = client.call("GET", client.target().is_router() ? "/workers" : "/commands");
  const std::vector<WorkerInfo> workers = workers_from_json(array_field(answer, "workers"));
  if (client.target().is_router() && !job.spec.needs.met_by_any(workers)) {
    throw input_error("{}: {}", client.target().name, explain_no_match(job.spec.needs, workers));
  }
  if (!job.spec.in_workspace()) progress.note(fmt::format("Job {} on {}", id, client.target().name));
  client.upload(job.files);
  save_receipt(id, {client.target().name, job.spec.outputs});
  Json request = job.spec.to_json();
  request["id"] = id;
  if (cancel != nullptr) cancel->add(id);
  client.call("POST", "/jobs", request);
  return id;
}

Json follow_job(ApiClient& client, const std::string& id, Progress& progress) {
  try {
    return client.read_events(id, true, [&](const Json& event) { show_event(event, progress); });
  } catch (const NetworkError& error) {
    throw environment_error("{}\nThe job goes on; `fusewright jobs get {} --wait` fetches its result.",
                            error.what(), id);
  }
}

CancelOnInterrupt::CancelOnInterrupt(JobTarget target)
    : target_(std::move(target)), override_([this](int signal) {
        if (signal == SIGHUP) return false;
        mutex_.lock();  // For good: the process must end by the signal, and not by reporting a cancelled job.
        try {
          Progress quiet;
          ApiClient client(target_, quiet);
          client.keep_trying = [](Seconds) { return false; };
          client.silence_limit = Seconds(5);
          for (const std::string& id : ids_) client.call("POST", "/jobs/" + id + "/cancel");
        } catch (const Error& error) {
          std::fputs(fmt::format("\nThe job may still be running: {}\n", error.what()).c_str(), stderr);
        }
        return false;
      }) {}

void CancelOnInterrupt::add(const std::string& id) {
  const std::lock_guard lock(mutex_);
  ids_.push_back(id);
}

CancelOnInterrupt::~CancelOnInterrupt() { const std::lock_guard wait_for_handler(mutex_); }

Json run_job(ApiClient& client, const PackedJob& job, Progress& progress) {
  CancelOnInterrupt cancel(client.target());
  const std::string id = submit_job(client, job, progress, &cancel);
  if (!job.spec.in_workspace()) progress.stage("Waiting for a worker");
  return follow_job(client, id, progress);
}

std::vector<Path> fetch_outputs(ApiClient& client, const Json& record,
                                const std::vector<std::string>& asked_for, Progress& progress) {
  const auto place = [&](const std::string& path) {
    if (!is_declared_output(path, asked_for))
      throw environment_error("the job returned /{}, which was not asked for; nothing was written", path);
    return Path("/") / path;
  };
  return download_outputs(client, record, place, progress);
}

std::vector<Path> fetch_outputs_into(ApiClient& client, const Json& record, const Path& folder,
                                     Progress& progress) {
  const std::string prefix = field<std::string>(object_field(record, "spec"), "folder", "") + "/";
  const auto place = [&](const std::string& path) {
    return folder / path.substr(path.starts_with(prefix) ? prefix.size() : 0);
  };
  return download_outputs(client, record, place, progress);
}

Report report_of(const Json& record) {
  if (record.at("state") == "cancelled")
    throw environment_error("the job {} was cancelled", field<std::string>(record, "id"));
  const Json result = checked_result(object_field(record, "result"));
  if (result.contains("error")) throw_result_error(result["error"]);
  return {.data = result["report"], .text = result["text"], .passed = result["passed"]};
}

std::optional<Receipt> find_receipt(const std::string& id) {
  if (!is_hex(id, kJobIdDigits))
    throw input_error("'{}' is not a job's id, which has 16 hex digits; see `fusewright jobs list`", id);
  const Path file = receipts_folder() / id;
  if (!std::filesystem::exists(file)) return std::nullopt;
  const Json receipt = parse_json(read_file(file), file.string());
  return Receipt{field<std::string>(receipt, "target"),
                 array_field(receipt, "outputs").get<std::vector<std::string>>()};
}

}  // namespace fusewright
