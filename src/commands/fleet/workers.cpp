#include <csignal>
#include <cstdlib>

#include "base/text.h"
#include "commands/common_options.h"
#include "commands/fleet/groups.h"
#include "commands/fleet/options.h"
#include "jobs/fields.h"
#include "jobs/host/daemon.h"
#include "jobs/worker/deployment.h"
#include "jobs/worker/worker.h"
#include "support/table.h"

namespace fusewright {
namespace {

// Never from a flag or a config file, which a job could read.
std::string worker_token(const Arguments& arguments) {
  const std::optional<std::string> variable = take_secret_variable("FUSEWRIGHT_TOKEN");
  std::string token = variable.value_or("");
  if (arguments.has("token-file")) {
    token.clear();
    if (arguments.text("token-file") != "-") token = read_file(arguments.path("token-file"));
    for (int c = 0; arguments.text("token-file") == "-" && (c = std::getchar()) != EOF && c != '\n';)
      token += static_cast<char>(c);
    if (token.starts_with("\xEF\xBB\xBF")) token.erase(0, 3);
  }
  token = trim(token);
  if (token.empty()) {
    throw input_error(
        "a worker needs a token: make one with `fusewright tokens create NAME --role worker`, and give it in "
        "FUSEWRIGHT_TOKEN or --token-file");
  }
  if (std::ranges::any_of(token, [](unsigned char c) { return c <= ' ' || c >= 0x7F; })) {
    throw input_error(
        "the token must be one word of ASCII; a token file holds nothing else, and is not UTF-16");
  }
  return token;
}

std::optional<JobSandbox> worker_sandbox(const Arguments& arguments, const Path& folder,
                                         bool memory_is_hidden, Progress& log) {
  if (!arguments.flag("sandbox")) return std::nullopt;
  const bool token_is_on_disk =
      arguments.has("token-file") && std::filesystem::is_regular_file(arguments.path("token-file"));
  create_private_folder(folder);
  std::vector<Path> secrets = {folder};
  if (token_is_on_disk) secrets.push_back(arguments.path("token-file"));
  std::string why_not;
  if (std::optional<JobSandbox> sandbox = JobSandbox::find(secrets, why_not)) return sandbox;
  if (token_is_on_disk || !memory_is_hidden) {
    throw environment_error(
        "{}, so a job could read this worker's token. Install bubblewrap, or {}; --no-sandbox accepts the "
        "risk.",
        why_not,
        memory_is_hidden ? "give the token in FUSEWRIGHT_TOKEN" : "run the worker as another user than root");
  }
  log.note(fmt::format(
      "Warning: jobs run without a sandbox ({}), so each can read and write this user's files.", why_not));
  return std::nullopt;
}

Report run_worker(const Arguments& arguments, Progress& log) {
  const bool memory_is_hidden = hide_own_memory();
  Daemon::keep_lock_from_children();
  if (arguments.has("python")) ::setenv("FUSEWRIGHT_PYTHON", arguments.text("python").c_str(), 1);
  WorkerSettings settings{.folder = arguments.has("work-dir") ? arguments.path("work-dir")
                                                              : data_folder() / "workers" / host_name(),
                          .name = optional_text(arguments, "name").value_or(""),
                          .tags = parse_tags(arguments.texts("tag")),
                          .job_time_limit = Seconds(std::min(arguments.number("job-time-limit"), 1e9))};
  const std::string token = worker_token(arguments);
  settings.router = find_router(arguments.text("router"));
  settings.router.token = token;
  if (arguments.has("ca-file")) settings.router.authorities = read_file(arguments.path("ca-file"));
  settings.connector = url_connector(parse_url(settings.router.url), settings.router.authorities,
                                     arguments.optional_path("socket").value_or(""));
  if (arguments.has("gpu-id")) settings.gpu_id = arguments.integer("gpu-id");
  settings.sandbox = worker_sandbox(arguments, settings.folder, memory_is_hidden, log);

  Worker worker(std::move(settings), log);
  const InterruptOverride drain([&](int signal) {
    if (signal == SIGTERM) worker.drain();
    return signal == SIGTERM;
  });
  worker.run();
  return {{{"schema_version", 1}}, "The worker has drained.\n"};
}

Report worker_table(const Json& workers) {
  Table table;
  table.add({"NAME", "GPU NAME", "ARCH SPEC", "JOB", "TAGS"});
  for (const Json& record : workers) {
    WorkerInfo worker = WorkerInfo::from_json(record);
    std::erase_if(worker.tags, [](const auto& tag) { return is_own_tag(tag.first); });
    table.add({worker.name, worker.gpu_name, worker.arch_spec, field<std::string>(record, "job", "-"),
               join(worker.tags, " ", [](const auto& tag) { return tag.first + "=" + tag.second; })});
  }
  return {{{"schema_version", 1}, {"workers", workers}},
          workers.empty() ? "No worker is connected.\n" : table.render()};
}

Report list_workers(const Arguments& arguments, Progress& progress) {
  const JobTarget target = find_queue_target(optional_text(arguments, "target"));
  if (!target.url.starts_with("slurm"))
    return worker_table(array_field(ApiClient(target, progress).call("GET", "/workers"), "workers"));
  Json recorded = Json::array();  // Asking again would mean waiting for a node.
  for (const WorkerInfo& worker : target.hardware) recorded.push_back(worker.to_json());
  return worker_table(recorded);
}

Report deploy(const Arguments& arguments, Progress& progress) {
  JobTarget host = ssh_host(arguments.text("host"));
  host.python = optional_text(arguments, "python").value_or(host.python);
  return worker_table(deploy_worker(host, find_router(optional_text(arguments, "router")),
                                    arguments.texts("tag"), arguments.flag("sandbox"), progress));
}

Report stop_worker(const Arguments& arguments, Progress& progress) {
  const JobTarget host = ssh_host(arguments.text("host"));
  stop_deployed_worker(host, progress);
  return {{{"schema_version", 1}, {"stopped", host.name}},
          fmt::format("The worker on {} has stopped.\n", host.name)};
}

}  // namespace

std::vector<Command> worker_commands() {
  using enum OptionKind;
  const Option host = required_word("host", "HOST", "An SSH target's name, or a host as ssh takes it");
  const Option python{
      .name = "python", .help = "The Python with PyTorch on the worker's machine", .value_name = "PATH"};
  const Option tag = tag_option("A tag that jobs can ask for");
  return {
      {.name = "worker",
       .summary = "Take jobs from a router, one for each GPU, until SIGTERM",
       .example =
           "FUSEWRIGHT_TOKEN=fw_... fusewright worker --router https://gpus.example.org:8470 --tag rack=a",
       .options = {{.name = "router",
                    .help = "The router's URL or target name",
                    .value_name = "URL",
                    .required = true,
                    .from_settings = true},
                   {.name = "token-file",
                    .kind = kInputPath,
                    .help = "Holds the token, in place of FUSEWRIGHT_TOKEN; - is standard input"},
                   authorities_option(),
                   tag,
                   python,
                   gpu_id_option(),
                   sandbox_option(),
                   {.name = "name", .help = "Its name, in place of the host's"},
                   {.name = "work-dir",
                    .kind = kOutputPath,
                    .help = "Where it keeps files and workspaces",
                    .value_name = "DIR"},
                   {.name = "job-time-limit",
                    .kind = kNumber,
                    .help = "A job that runs longer fails",
                    .value_name = "SECONDS",
                    .default_value = "86400",
                    .minimum = 1},
                   {.name = "socket",
                    .kind = kInputPath,
                    .help = "Reach the router through this Unix socket"}},
       .run = run_worker},
      {.name = "worker deploy",
       .summary = "Install and start a worker over SSH, and wait until it has registered",
       .example = "fusewright worker deploy gpu-3 --python /opt/venv/bin/python",
       .options = {host,
                   {.name = "router",
                    .help = "The router's URL or target name; it needs an admin's token",
                    .value_name = "URL"},
                   tag,
                   python,
                   sandbox_option()},
       .run = deploy},
      {.name = "worker stop",
       .summary = "Drain a deployed worker, and revoke its token",
       .example = "fusewright worker stop gpu-3",
       .options = {host},
       .run = stop_worker},
      {.name = "workers",
       .summary = "List a target's workers and their GPUs",
       .example = "fusewright workers",
       .options = {target_option()},
       .run = list_workers},
  };
}

}  // namespace fusewright
