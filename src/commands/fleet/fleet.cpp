#include "commands/fleet/fleet.h"

#include <algorithm>

#include "commands/assist/assist.h"
#include "commands/common_options.h"
#include "commands/fleet/groups.h"
#include "commands/fleet/options.h"
#include "commands/fleet/spread.h"
#include "jobs/client/remote_job.h"
#include "jobs/host/host_board.h"
#include "jobs/host/session.h"
#include "jobs/run/runner.h"
#include "jobs/worker/deployment.h"
#include "pipeline/engine/datasets.h"

namespace fusewright {
namespace {

std::vector<Option> routing_options() {
  Option gpu_id = gpu_id_option();
  gpu_id.from_settings = false;  // A setting must not stop `doctor` on a machine that lacks that GPU.
  return {target_option(),
          {.name = "gpu-name", .help = "Run where there is such a GPU, as in H100", .value_name = "NAME"},
          {.name = "arch-spec", .help = "Run on this architecture, as in sm_90", .value_name = "ARCH"},
          gpu_id,
          tag_option("Run on a worker with this tag"),
          {.name = "detach",
           .kind = OptionKind::kFlag,
           .help = "Print the job's id and leave; `jobs get` fetches its result"}};
}

// It stays among a job's options, since the judge's sandbox must let a kernel read these files.
Option include_option() {
  return {.name = "include",
          .kind = OptionKind::kInputPath,
          .help = "Send this file or folder too, such as a checkpoint",
          .repeated = true};
}

bool has_option(const Command& command, const std::string& name) {
  return std::ranges::count(command.options, name, &Option::name) > 0;
}

// The files that a kernel's format implies: the reference beside a kernel, and a competition's task file.
std::vector<std::string> implied_files(const Arguments& arguments) {
  std::vector<std::string> files;
  if (!arguments.has("impl")) return files;
  const Path reference =
      arguments.optional_path("reference").value_or(arguments.path("impl").parent_path() / "reference.py");
  if (reference.filename() != "reference.py" && reference.filename() != "task.yml") return files;
  for (const char* name : {"reference.py", "task.yml"}) {
    if (std::filesystem::exists(reference.parent_path() / name))
      files.push_back(reference.parent_path() / name);
  }
  return files;
}

// Where a job runs, it is left one GPU and given that machine's Python.
Json options_to_send(const Command& command, Json options) {
  for (const char* ours : {"target", "gpu-name", "gpu-id", "tag", "detach", "python"}) options.erase(ours);
  if (!has_option(command, "arch-spec")) options.erase("arch-spec");
  if (options.contains("dataset")) {  // Only this machine knows it by name.
    options["dataset-path"] = dataset_folder(options["dataset"]);
    options.erase("dataset");
  }
  return options;
}

// Nothing if it must run as a job, since the command itself cannot be told which GPU to use.
std::optional<Report> run_in_process(const Command& command, Json options, const Needs& needs,
                                     Progress& progress) {
  const bool takes_gpu_id = has_option(command, "gpu-id");
  if (options.contains("gpu-id") && !takes_gpu_id) return std::nullopt;
  if (!options.contains("gpu-id") && !needs.empty()) {
    const std::vector<WorkerInfo> workers = detect_workers();
    const auto chosen =
        std::ranges::find_if(workers, [&](const WorkerInfo& worker) { return needs.met_by(worker); });
    if (chosen != workers.begin() && chosen != workers.end()) {
      if (!takes_gpu_id) return std::nullopt;
      options["gpu-id"] = std::stoi(chosen->tags.at(kGpuIdTag));
    }
  }
  return command.run(Arguments(std::move(options)), progress);
}

JobTarget target_for(const Command& command, const Arguments& arguments, const Needs& needs) {
  const std::optional<std::string> named = optional_text(arguments, "target");
  std::string why_none;
  if (const std::optional<JobTarget> target = choose_target(named, needs, why_none)) return *target;
  // A command's own --arch-spec may be one to compile for, which needs no such GPU.
  if (has_option(command, "arch-spec") && needs.gpu_name.empty() && needs.tags.empty() &&
      find_target(named).is_local())
    return {};
  throw input_error("{}", why_none);
}

Report run_anywhere(const Command& command, const Arguments& arguments, Progress& progress) {
  Needs needs{optional_text(arguments, "gpu-name").value_or(""),
              optional_text(arguments, "arch-spec").value_or(""), parse_tags(arguments.texts("tag"))};
  const JobTarget target = target_for(command, arguments, needs);
  if (arguments.has("gpu-id")) needs.tags[kGpuIdTag] = std::to_string(arguments.integer("gpu-id"));
  if (target.is_local() && !arguments.flag("detach")) {
    if (auto report = run_in_process(command, arguments.json(), needs, progress)) return *report;
  }
  ApiClient client(target, progress);
  PackedJob job = pack_job(command, options_to_send(command, arguments.json()), implied_files(arguments));
  if (!target.url.starts_with("slurm")) job.spec.needs = needs;  // There the URL says what to ask srun for.
  if (arguments.flag("detach")) {
    const std::string id = submit_job(client, job, progress);
    return {.data = {{"schema_version", 1}, {"job", id}, {"target", target.name}}, .text = id + "\n"};
  }
  if (command.name == "suite" && target.is_router()) {
    if (std::optional<Report> report = spread_suite(command, job, client, progress)) return *report;
  }
  const Json record = run_job(client, job, progress);
  fetch_outputs(client, record, job.spec.outputs, progress);
  return report_of(record);
}

Command runnable_anywhere(const Command& command) {
  Command wrapped = command;
  for (Option option : routing_options()) {
    if (has_option(command, option.name)) continue;
    if (std::ranges::count(command.options, option.short_name, &Option::short_name) > 0)
      option.short_name = 0;
    wrapped.options.push_back(std::move(option));
  }
  wrapped.run = [command](const Arguments& arguments, Progress& progress) {
    return run_anywhere(command, arguments, progress);
  };
  return wrapped;
}

// Fusewright's own child processes. They write nothing but what their parent reads.
Command child_command(const char* name, const std::vector<std::string>& words,
                      const std::function<void(const Arguments&)>& run) {
  Command command{.name = name, .hidden = true, .run = [run](const Arguments& arguments, Progress&) {
                    run(arguments);
                    return Report{.data = {{"schema_version", 1}}};
                  }};
  for (const std::string& word : words) command.options.push_back(required_word(word, "", ""));
  return command;
}

std::vector<Command> child_commands(const std::vector<Command>& runnable) {
  return {
      child_command(kRunJobCommand, {"file"},
                    [runnable](const Arguments& given) { run_job_file(given.path("file"), runnable); }),
      child_command(kHostSessionCommand, {}, [runnable](const Arguments&) { serve_host_session(runnable); }),
      child_command(kHostJobCommand, {"id"}, [](const Arguments& given) { run_host_job(given.text("id")); }),
      child_command(kHostHardwareCommand, {},
                    [](const Arguments&) {
                      Json workers = Json::array();
                      for (const WorkerInfo& worker : detect_workers()) workers.push_back(worker.to_json());
                      std::puts(dump_json(workers).c_str());
                    }),
      child_command(kTunnelCommand, {"host", "router", "deployment"}, [](const Arguments& given) {
        keep_tunnel(given.text("host"), given.text("router"), given.text("deployment"));
      })};
}

}  // namespace

std::vector<Command> with_fleet(std::vector<Command> table) {
  std::vector<Command> runnable;
  for (Command& command : table) {
    if (!command.needs_hardware || command.hidden) continue;
    if (!has_option(command, "include")) command.options.push_back(include_option());
    runnable.push_back(command);
    command = runnable_anywhere(command);
  }
  for (const auto& group : {target_commands(), job_list_commands(), workspace_commands(), worker_commands(),
                            token_commands(), child_commands(runnable)}) {
    table.insert(table.end(), group.begin(), group.end());
  }
  return table;
}

std::vector<Command> job_commands(std::vector<Command> table) {
  std::erase_if(table, [](const Command& command) { return !command.needs_hardware || command.hidden; });
  std::vector<Option> clients_own = generate_llm_options();
  for (const Option& routing : routing_options()) clients_own.push_back(routing);
  for (Command& command : table) {
    for (const Option& routing : clients_own) {
      // A command's own option of the same name has its own help.
      std::erase_if(command.options, [&](const Option& option) {
        return option.name == routing.name && option.help == routing.help;
      });
    }
  }
  return table;
}

}  // namespace fusewright
