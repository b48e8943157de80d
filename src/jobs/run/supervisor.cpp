#include "jobs/run/supervisor.h"

#include "base/text.h"
#include "jobs/fields.h"
#include "jobs/run/piped_child.h"
#include "jobs/run/runner.h"
#include "jobs/run/tree.h"
#include "support/settings.h"

namespace fusewright {
namespace {

// Turns what the child writes into events and a result.
class ChildReader {
 public:
  explicit ChildReader(const JobSite& site) : site_(site) {}

  void add_events(std::string_view bytes) {
    for (size_t end = bytes.find('\n'); end != std::string_view::npos; end = bytes.find('\n')) {
      add_line(std::exchange(line_, "").append(bytes.substr(0, end)));
      bytes.remove_prefix(end + 1);
    }
    if (line_.append(bytes).size() > kMaxLineBytes)
      throw environment_error("the job's report is larger than 12 MiB");
  }

  void add_log(std::string_view bytes) {
    const std::string text = take_whole_characters(unsent_log_.append(bytes));
    log_tail_ += text;
    log_tail_.erase(0, log_tail_.size() - std::min<size_t>(log_tail_.size(), 4000));
    if (!text.empty()) pass_on({{"type", "output"}, {"stream", "stderr"}, {"text", text}});
  }

  Json result(const ExitStatus& status) const {
    if (result_.is_object()) return checked_result(result_);
    throw environment_error("the job's process {} before it finished.\n{}", status.describe(),
                            last_lines(log_tail_, 10));
  }

 private:
  static constexpr size_t kMaxLineBytes = 12 << 20;

  void add_line(const std::string& line) {
    // A cluster's prologue may print to the same stream.
    if (!line.starts_with("{\"")) return add_log(line + "\n");
    const Json message = parse_message(line, "the job's events");
    if (message.contains("result")) {
      result_ = message["result"];
    } else {
      pass_on(message);
    }
  }

  void pass_on(const Json& event) {
    if (event_bytes_ > kMaxEventBytes) return;
    // The addition stands for the cost of storing one, and bounds their number.
    event_bytes_ += dump_json(event).size() + 100;
    site_.on_event(
        event_bytes_ <= kMaxEventBytes
            ? event
            : Json{{"type", "note"}, {"message", "The job has printed 32 MiB; the rest is left out."}});
  }

  const JobSite& site_;
  std::string line_, unsent_log_, log_tail_;
  size_t event_bytes_ = 0;
  Json result_;
};

Json run_child(const JobSpec& job, const Path& tree, const JobSite& site) {
  const Path file = site.folder / "job.json", temporary = site.folder / "tmp";
  std::filesystem::create_directories(temporary);
  write_file(
      file,
      dump_json(
          {{"command", job.command}, {"options", job.options}, {"tree", tree}, {"folder", job.folder}}));

  ProcessOptions options{.environment = site.environment, .inherit_environment = site.inherit_environment};
  if (site.launcher) options.command = site.launcher({site.folder, tree});
  options.command.insert(options.command.end(), {own_executable(), kRunJobCommand, file});
  if (!site.inherit_environment) options.environment["TMPDIR"] = temporary;
  // A command run in a workspace must not be sent on to this machine's own default target.
  options.environment.insert({{"FUSEWRIGHT_TARGET", "local"}, {"PYTHONUNBUFFERED", "1"}});

  ChildReader reader(site);
  PipedChild child(options);
  while (!site.should_stop()) {
    const std::optional<ExitStatus> status = child.pump([&](int stream, std::string_view bytes) {
      stream == 0 ? reader.add_events(bytes) : reader.add_log(bytes);
    });
    if (status) return reader.result(*status);
  }
  child.terminate();
  throw environment_error("the job was stopped");
}

Json run_at_site(const JobSpec& job, const FileStore& store, const JobSite& site) {
  if (job.in_workspace()) {
    const auto name = field<std::string>(job.options, "name");
    check_name(name, "workspace");
    const Path folder = site.workspaces / name;
    return job.command == kWorkspaceExec ? run_child(job, workspace_tree(folder), site)
                                         : change_workspace(job, folder, store);
  }
  const Path tree = std::filesystem::weakly_canonical(site.folder / "tree");
  std::filesystem::create_directories(tree / job.folder);
  for (const std::string& folder : job.empty_folders) std::filesystem::create_directories(tree / folder);
  place_files(store, job.files, tree);
  Json result = run_child(job, tree, site);
  if (!result.contains("error")) result["outputs"] = files_to_json(collect_outputs(job, tree, store));
  return result;
}

}  // namespace

Json supervise_job(const JobSpec& job, const FileStore& store, const JobSite& site) {
  Json result;
  try {
    result = checked_result(run_at_site(job, store, site));
  } catch (const std::exception& error) {
    result = error_result(error);
  }
  remove_tree(site.folder);
  return result;
}

}  // namespace fusewright
