#include "base/text.h"
#include "commands/fleet/groups.h"
#include "commands/fleet/options.h"
#include "jobs/client/remote_job.h"
#include "jobs/fields.h"
#include "support/table.h"

namespace fusewright {
namespace {

// Where it was sent from here, unless a target is named.
JobTarget target_of_job(const Arguments& arguments) {
  const std::optional<Receipt> receipt = find_receipt(arguments.text("id"));
  return find_queue_target(arguments.has("target") || !receipt ? optional_text(arguments, "target")
                                                               : receipt->target);
}

std::string worker_name(const Json& record) { return object_field(record, "worker").value("name", "-"); }

Report list_jobs(const Arguments& arguments, Progress& progress) {
  const JobTarget target = find_queue_target(optional_text(arguments, "target"));
  const Json answer = ApiClient(target, progress)
                          .call("GET", fmt::format("/jobs?limit={}&state={}", arguments.integer("limit"),
                                                   optional_text(arguments, "state").value_or("")));
  const Json& jobs = array_field(answer, "jobs");
  Table table;
  table.add({"ID", "STATE", "COMMAND", "OWNER", "WORKER", "SUBMITTED"});
  for (const Json& job : jobs) {
    table.add({job.at("id"), job.at("state"), job.at("command"), job.at("owner"), worker_name(job),
               format_age(job.at("submitted_at"))});
  }
  return {answer, jobs.empty() ? fmt::format("No jobs on {}.\n", target.name) : table.render()};
}

Report get_job(const Arguments& arguments, Progress& progress) {
  const std::string id = arguments.text("id");
  ApiClient client(target_of_job(arguments), progress);
  Json record = client.call("GET", "/jobs/" + id);
  if (arguments.flag("wait") && !has_ended(field<std::string>(record, "state")))
    record.update(follow_job(client, id, progress));

  const std::optional<Receipt> receipt = find_receipt(id);
  const std::vector<Path> written =
      receipt && !arguments.has("output")
          ? fetch_outputs(client, record, receipt->outputs, progress)
          : fetch_outputs_into(client, record, arguments.optional_path("output").value_or("job-" + id),
                               progress);
  const auto state = field<std::string>(record, "state");
  const Json& result = object_field(record, "result");
  std::string text = result.value("text", "");
  text += fmt::format("Job {} ({}): {}\n", id, field<std::string>(record, "command"), state);
  if (result.contains("error")) text += field<std::string>(result["error"], "message") + "\n";
  for (const Path& path : written) text += fmt::format("Wrote {}\n", path.string());
  record["written"] = written;
  return {record, text, state != "failed" && state != "cancelled"};
}

Report show_logs(const Arguments& arguments, Progress& progress) {
  ApiClient client(target_of_job(arguments), progress);
  Json events = Json::array();
  std::string text;
  client.read_events(arguments.text("id"), false, [&](const Json& event) {
    events.push_back(event);
    const std::string line = event.value("title", event.value("message", ""));
    text += line.empty() ? event.value("text", "") : line + "\n";
  });
  return {{{"schema_version", 1}, {"events", events}}, text};
}

Report cancel_job(const Arguments& arguments, Progress& progress) {
  const std::string id = arguments.text("id");
  const Json record = ApiClient(target_of_job(arguments), progress).call("POST", "/jobs/" + id + "/cancel");
  const auto state = field<std::string>(record, "state");
  return {record, fmt::format("Job {} {}.\n", id,
                              state == "cancelled" ? "is cancelled"
                              : has_ended(state)   ? "had already " + state
                                                   : "is stopping")};
}

}  // namespace

std::string format_age(const Json& time) {
  const int64_t seconds = std::max<int64_t>(0, now_ms() - time.get<int64_t>()) / 1000;
  if (seconds < 120) return fmt::format("{} s ago", seconds);
  if (seconds < 7200) return fmt::format("{} min ago", seconds / 60);
  return seconds < 172'800 ? fmt::format("{} h ago", seconds / 3600)
                           : fmt::format("{} days ago", seconds / 86'400);
}

std::vector<Command> job_list_commands() {
  const Option id = required_word("id", "ID", "The job");
  return {
      {.name = "jobs list",
       .summary = "List your jobs, newest first",
       .example = "fusewright jobs list --state running",
       .options = {target_option(),
                   {.name = "state",
                    .kind = OptionKind::kChoice,
                    .help = "Only these",
                    .choices = {"queued", "running", "succeeded", "failed", "cancelled"}},
                   {.name = "limit",
                    .kind = OptionKind::kInteger,
                    .help = "At most this many",
                    .default_value = "50",
                    .minimum = 1}},
       .run = list_jobs},
      {.name = "jobs get",
       .summary = "Show a job and fetch its outputs; the exit status is 1 if it failed",
       .example = "fusewright jobs get 3f9c2a7d41e0b865 --wait",
       .options = {id,
                   target_option(),
                   {.name = "wait", .kind = OptionKind::kFlag, .help = "Follow it until it ends"},
                   {.name = "output",
                    .kind = OptionKind::kOutputPath,
                    .help = "Put its outputs here, and not where they were asked for",
                    .value_name = "DIR"}},
       .run = get_job},
      {.name = "jobs logs",
       .summary = "Print what a job has said so far",
       .example = "fusewright jobs logs 3f9c2a7d41e0b865",
       .options = {id, target_option()},
       .run = show_logs},
      {.name = "jobs cancel",
       .summary = "Stop a job that is waiting or running",
       .example = "fusewright jobs cancel 3f9c2a7d41e0b865",
       .options = {id, target_option()},
       .run = cancel_job},
  };
}

}  // namespace fusewright
