#include "base/text.h"
#include "commands/fleet/groups.h"
#include "commands/fleet/options.h"
#include "jobs/client/remote_job.h"
#include "jobs/fields.h"
#include "support/table.h"

namespace fusewright {
namespace {

std::string describe_hardware(const std::vector<WorkerInfo>& workers) {
  std::map<std::string, int> counts;
  for (const WorkerInfo& worker : workers)
    ++counts[fmt::format("{} ({})", worker.gpu_name, worker.arch_spec)];
  return join(counts, ", ", [](const auto& kind) {
    return kind.second == 1 ? kind.first : fmt::format("{} x {}", kind.second, kind.first);
  });
}

JobTarget described_target(const Arguments& arguments) {
  JobTarget target{.name = arguments.text("name"), .url = target_url(arguments.text("url"))};
  check_name(target.name, "target");
  if (target.name == kLocalTarget)
    throw input_error("'local' always means this machine; choose another name");
  for (const char* option : target.is_router() ? std::vector{"python"} : std::vector{"token", "ca-file"}) {
    if (arguments.has(option)) throw input_error("--{} has no meaning for {}", option, target.url);
  }
  target.python = optional_text(arguments, "python").value_or("");
  if (!target.is_router()) return target;
  target.token = trim(optional_text(arguments, "token").value_or(setting("token").value_or("")));
  if (target.token.empty())
    throw input_error("a router needs a token: set FUSEWRIGHT_TOKEN, or give --token");
  if (arguments.has("ca-file")) target.authorities = read_file(arguments.path("ca-file"));
  return target;
}

Report add_target(const Arguments& arguments, Progress& progress) {
  JobTarget target = described_target(arguments);
  if (target.url.starts_with("http://") && !is_loopback(parse_url(target.url).host)) {
    progress.note("Warning: over http:// the token and your files travel unencrypted.");
  }
  ApiClient client(target, progress);
  client.silence_limit = Seconds(target.is_router() ? 60 : 660);  // Slurm may have to find a node.
  const std::vector<WorkerInfo> workers =
      workers_from_json(array_field(client.call("GET", "/workers"), "workers"));
  if (!target.is_router()) target.hardware = workers;
  TargetBook::update([&](TargetBook& book) { book.targets[target.name] = target; });

  Report report{.data = {{"schema_version", 1}, {"name", target.name}, {"url", target.url}}};
  if (!target.is_router()) {
    const Report doctor = report_of(run_job(client, {.spec = {.command = "doctor"}}, progress));
    report.data["doctor"] = doctor.data;
    report.text = doctor.text;
    report.passed = doctor.passed;
  }
  report.text += fmt::format("Added {}: {}.\n", target.name,
                             workers.empty() ? "no worker yet" : describe_hardware(workers));
  return report;
}

Report list_targets(const Arguments& /*arguments*/, Progress& progress) {
  TargetBook book = TargetBook::load();
  book.targets[kLocalTarget] = {.hardware = detect_workers()};
  const std::string chosen = setting("target").value_or(book.default_target);
  if (!book.targets.contains(chosen))
    progress.note(fmt::format("The default, '{}', is none of these.", chosen));
  Json targets = Json::array();
  Table table;
  table.add({"", "NAME", "URL", "HARDWARE"});
  for (const auto& [name, target] : book.targets) {
    Json hardware = Json::array();
    for (const WorkerInfo& worker : target.hardware) hardware.push_back(worker.to_json());
    targets.push_back(
        {{"name", name}, {"url", target.url}, {"default", name == chosen}, {"hardware", hardware}});
    table.add({name == chosen ? "*" : "", name, target.is_local() ? "-" : target.url,
               target.is_router() ? "see `fusewright workers`" : describe_hardware(target.hardware)});
  }
  return {{{"schema_version", 1}, {"targets", targets}}, table.render()};
}

void require_target(const TargetBook& book, const std::string& name) {
  if (!book.targets.contains(name))
    throw input_error("no target named '{}' has been added; see `fusewright targets list`", name);
}

Report set_default_target(const Arguments& arguments, Progress& progress) {
  const std::string name = arguments.text("name");
  TargetBook::update([&](TargetBook& book) {
    if (name != kLocalTarget) require_target(book, name);
    book.default_target = name;
  });
  if (const auto set = setting("target"))
    progress.note(fmt::format("FUSEWRIGHT_TARGET or config.toml names '{}', and that comes first.", *set));
  return {{{"schema_version", 1}, {"default", name}}, fmt::format("Commands now run on {}.\n", name)};
}

Report remove_target(const Arguments& arguments, Progress& /*progress*/) {
  const std::string name = arguments.text("name");
  TargetBook::update([&](TargetBook& book) {
    require_target(book, name);
    for (const auto& [workspace, held] : book.workspaces) {
      if (held.target == name)
        throw input_error("the workspace '{}' is on {}; delete it first", workspace, name);
    }
    book.targets.erase(name);
    if (book.default_target == name) book.default_target = kLocalTarget;
  });
  return {{{"schema_version", 1}, {"removed", name}}, fmt::format("Removed {}.\n", name)};
}

}  // namespace

std::vector<Command> target_commands() {
  const Option name = required_word("name", "NAME", "The target's name");
  return {
      {.name = "targets add",
       .summary = "Add an SSH host, a Slurm cluster or a router, and check it",
       .example = "fusewright targets add lab ssh://me@gpu-3 --python /opt/venv/bin/python",
       .options = {name,
                   required_word(
                       "url", "URL",
                       "ssh://HOST, slurm://[LOGIN-HOST][/PARTITION][?OPTION=VALUE] or https://ROUTER"),
                   {.name = "token",
                    .help = "A router's token; FUSEWRIGHT_TOKEN keeps it out of the process list"},
                   authorities_option(),
                   {.name = "python", .help = "The Python with PyTorch on that host", .value_name = "PATH"}},
       .run = add_target},
      {.name = "targets list",
       .summary = "List the targets; * marks the default",
       .example = "fusewright targets list",
       .run = list_targets},
      {.name = "targets default",
       .summary = "Choose where commands run",
       .example = "fusewright targets default lab",
       .options = {name},
       .run = set_default_target},
      {.name = "targets remove",
       .summary = "Forget a target",
       .example = "fusewright targets remove lab",
       .options = {name},
       .run = remove_target},
  };
}

}  // namespace fusewright
