#include "base/text.h"
#include "commands/fleet/groups.h"
#include "commands/fleet/options.h"
#include "jobs/client/remote_job.h"
#include "jobs/fields.h"
#include "support/table.h"

namespace fusewright {
namespace {

Workspace find_workspace(const std::string& name) {
  const TargetBook book = TargetBook::load();
  if (!book.workspaces.contains(name))
    throw input_error("there is no workspace '{}'; see `fusewright workspaces list`", name);
  return book.workspaces.at(name);
}

Json run_in_workspace(const Workspace& workspace, std::string_view command, Json options,
                      std::vector<LocalFile> files, Progress& progress) {
  PackedJob job{{.command = std::string(command), .options = std::move(options), .needs = workspace.needs},
                std::move(files)};
  for (const LocalFile& local : job.files) job.spec.files.push_back(local.file);
  ApiClient client(find_target(workspace.target), progress);
  return run_job(client, job, progress);
}

Json workspace_record(const std::string& name, const Workspace& workspace) {
  return {{"name", name},
          {"target", workspace.target},
          {"worker", workspace.worker},
          {"folder", workspace.folder}};
}

Report create_workspace(const Arguments& arguments, Progress& progress) {
  const std::string name = arguments.text("name");
  check_name(name, "workspace");
  if (TargetBook::load().workspaces.contains(name))
    throw input_error("there is already a workspace '{}'", name);
  const Needs needs{.gpu_name = optional_text(arguments, "gpu").value_or(""),
                    .tags = parse_tags(arguments.texts("tag"))};
  std::string why_none;
  const std::optional<JobTarget> target = choose_target(optional_text(arguments, "target"), needs, why_none);
  if (!target) throw input_error("{}", why_none);

  Workspace workspace{.target = target->name, .needs = needs};
  const Json record = run_in_workspace(workspace, kWorkspaceCreate, {{"name", name}}, {}, progress);
  workspace.folder = field<std::string>(report_of(record).data, "folder");
  const WorkerInfo worker = WorkerInfo::from_json(object_field(record, "worker"));
  workspace.worker = worker.name;
  if (worker.tags.contains(kMachineTag)) workspace.needs.tags[kMachineTag] = worker.tags.at(kMachineTag);
  TargetBook::update([&](TargetBook& book) { book.workspaces[name] = workspace; });
  Json report = {{"schema_version", 1}};
  report.update(workspace_record(name, workspace));
  return {report, fmt::format("Created {} on {} ({}).\n", name, workspace.target, workspace.worker)};
}

Report sync_workspace(const Arguments& arguments, Progress& progress) {
  const std::string name = arguments.text("name");
  const Workspace workspace = find_workspace(name);
  std::vector<LocalFile> files = pack_folder(arguments.path("folder"), progress);
  const size_t count = files.size();
  Report report =
      report_of(run_in_workspace(workspace, kWorkspaceSync, {{"name", name}}, std::move(files), progress));
  const size_t written = array_field(report.data, "written").size();
  report.text = fmt::format("Synced {}: {} written, {} removed, {} unchanged.\n", name, written,
                            array_field(report.data, "removed").size(), count - written);
  return report;
}

Report exec_in_workspace(const Arguments& arguments, Progress& progress) {
  const std::string name = arguments.text("name");
  return report_of(run_in_workspace(find_workspace(name), kWorkspaceExec,
                                    {{"name", name}, {"command", arguments.text("command")}}, {}, progress));
}

Report list_workspaces(const Arguments& /*arguments*/, Progress& /*progress*/) {
  Json records = Json::array();
  Table table;
  table.add({"NAME", "TARGET", "WORKER", "FOLDER"});
  for (const auto& [name, workspace] : TargetBook::load().workspaces) {
    records.push_back(workspace_record(name, workspace));
    table.add({name, workspace.target, workspace.worker, workspace.folder});
  }
  return {{{"schema_version", 1}, {"workspaces", records}},
          records.empty() ? "No workspaces.\n" : table.render()};
}

Report delete_workspace(const Arguments& arguments, Progress& progress) {
  const std::string name = arguments.text("name");
  const Workspace workspace = find_workspace(name);
  if (!arguments.flag("forget"))
    report_of(run_in_workspace(workspace, kWorkspaceDelete, {{"name", name}}, {}, progress));
  TargetBook::update([&](TargetBook& book) { book.workspaces.erase(name); });
  return {{{"schema_version", 1}, {"deleted", name}},
          fmt::format("{} {}.\n", arguments.flag("forget") ? "Forgot" : "Deleted", name)};
}

}  // namespace

std::vector<Command> workspace_commands() {
  const Option name = required_word("name", "NAME", "The workspace");
  return {
      {.name = std::string(kWorkspaceCreate),
       .summary = "Make a lasting folder on a target",
       .example = "fusewright workspaces create --name kernel-dev --gpu H100",
       .options = {{.name = "name", .help = "Its name", .value_name = "NAME", .required = true},
                   {.name = "gpu", .help = "Put it where there is such a GPU", .value_name = "NAME"},
                   target_option(),
                   tag_option("Put it on a worker with this tag")},
       .run = create_workspace},
      {.name = std::string(kWorkspaceSync),
       .summary = "Send it what has changed in a folder, leaving out what .gitignore names",
       .example = "fusewright workspaces sync kernel-dev",
       .options = {name,
                   {.name = "folder",
                    .kind = OptionKind::kInputPath,
                    .help = "The folder to send",
                    .value_name = "DIR",
                    .positional = true,
                    .default_value = "."}},
       .run = sync_workspace},
      {.name = std::string(kWorkspaceExec),
       .summary = "Run a shell command in it, and exit with that command's status",
       .example = "fusewright workspaces exec kernel-dev \"fusewright evaluate gpumode -i kernel.py "
                  "--reference reference.py\"",
       .options = {name, required_word("command", "COMMAND", "One line for sh")},
       .run = exec_in_workspace},
      {.name = "workspaces list",
       .summary = "List the workspaces made from here",
       .example = "fusewright workspaces list",
       .run = list_workspaces},
      {.name = std::string(kWorkspaceDelete),
       .summary = "Delete a workspace and all that is in it",
       .example = "fusewright workspaces delete kernel-dev",
       .options = {name,
                   {.name = "forget",
                    .kind = OptionKind::kFlag,
                    .help = "Only drop it from the list, as when its machine is gone"}},
       .run = delete_workspace},
  };
}

}  // namespace fusewright
