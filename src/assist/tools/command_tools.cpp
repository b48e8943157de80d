#include "assist/tools/command_tools.h"

#include <algorithm>
#include <set>

#include "assist/llm/context.h"
#include "base/text.h"
#include "jobs/fields.h"
#include "jobs/job.h"
#include "jobs/run/piped_child.h"
#include "jobs/run/runner.h"
#include "support/encoding.h"
#include "support/scratch.h"
#include "support/settings.h"

namespace fusewright {
namespace {

constexpr size_t kKeptLogBytes = 16 << 10;

Json value_schema(const Option& option) {
  Json schema = {{"type", option.kind == OptionKind::kFlag      ? "boolean"
                          : option.kind == OptionKind::kInteger ? "integer"
                          : option.kind == OptionKind::kNumber  ? "number"
                                                                : "string"}};
  if (option.kind == OptionKind::kChoice) schema["enum"] = option.choices;
  return option.repeated ? Json{{"type", "array"}, {"items", schema}} : schema;
}

// Reads the lines that run_job_file() writes.
class ToolEvents {
 public:
  explicit ToolEvents(Progress& progress) : progress_(progress) {}

  void feed(int stream, std::string_view bytes) {
    if (stream == 1) return keep_end(errors, bytes);
    for (size_t end = bytes.find('\n'); end != std::string_view::npos; end = bytes.find('\n')) {
      show(parse_json(std::exchange(line_, "").append(bytes.substr(0, end)), "a tool's event"));
      bytes.remove_prefix(end + 1);
    }
    line_ += bytes;
  }

  Json result = Json::object();
  std::string notes, errors;

 private:
  static void keep_end(std::string& log, std::string_view more) {
    if (log.append(more).size() > 2 * kKeptLogBytes) log = without_middle(log, kKeptLogBytes);
  }

  void show(const Json& event) {
    const std::string type = event.value("type", "");
    if (type == "stage") progress_.stage(event.value("title", ""));
    if (type == "advance") progress_.advance(event.at("done"), event.at("total"));
    if (type == "note") {
      progress_.note(event.value("message", ""));
      keep_end(notes, event.value("message", "") + "\n");
    }
    if (event.contains("result")) result = event["result"];
  }

  Progress& progress_;
  std::string line_;
};

}  // namespace

std::vector<Command> tools_from(const std::vector<Command>& table) {
  // The first three need not end, and the last would show a secret to the model.
  const std::set<std::string> unfit = {"serve", "worker", "agent", "tokens create"};
  std::vector<Command> tools;
  for (Command command : table) {
    if (command.hidden || unfit.contains(command.name)) continue;
    command.name = replace_all(replace_all(command.name, " ", "_"), "-", "_");
    // What a call will do must be plain from the call itself.
    std::erase_if(command.options, [](const Option& option) { return option.name == "config"; });
    tools.push_back(std::move(command));
  }
  return tools;
}

const Command& command_named(const std::vector<Command>& commands, std::string_view name) {
  const auto found = std::ranges::find(commands, name, &Command::name);
  if (found != commands.end()) return *found;
  throw input_error(
      "there is no tool '{}'; there are: {}", shortened(name, 100),
      commands.empty() ? "none" : join(commands, ", ", [](const Command& one) { return one.name; }));
}

Json argument_schema(const Command& tool) {
  Json schema = {{"type", "object"}, {"properties", Json::object()}};
  for (const Option& option : tool.options) {
    Json& property = schema["properties"][option.name] = value_schema(option);
    const bool shows_form =
        option.kind == OptionKind::kText && option.value_name.find('=') != std::string::npos;
    property["description"] =
        option.help + (shows_form ? ", as " + option.value_name : "") +
        (option.default_value.empty() ? "" : " (default: " + option.default_value + ")");
    if (option.required) schema["required"].push_back(option.name);
  }
  return schema;
}

std::string tool_description(const Command& tool) {
  return tool.example.empty() ? tool.summary : fmt::format("{}. As in: {}", tool.summary, tool.example);
}

bool only_looks(const Command& tool) {
  return tool.name.ends_with("_list") || tool.name == "workers" || tool.name == "jobs_logs" ||
         tool.name == "corpus_search";
}

bool runs_on_a_target(const Command& tool) { return tool.needs_hardware || tool.name == "optimize"; }

bool calls_language_model(const Command& tool, const Arguments& arguments) {
  return tool.name == "optimize" || arguments.flag("llm");
}

Report run_tool(const Command& tool, const Arguments& arguments, const std::string& key, Progress& progress,
                const std::stop_token& stop) {
  const ScratchFolder scratch;
  write_file(scratch / "call.json", dump_json({{"command", tool.name},
                                               {"options", arguments.json()},
                                               {"tree", ""},
                                               {"folder", std::filesystem::current_path()}}));
  ProcessOptions options{.command = {own_executable(), kRunToolCommand, scratch / "call.json"}};
  if (calls_language_model(tool, arguments)) options.environment[kModelKeyVariable] = key;
  PipedChild child(options);
  ToolEvents events(progress);
  std::optional<ExitStatus> status;
  while (!(status = child.pump(std::bind_front(&ToolEvents::feed, &events)))) {
    if (!stop.stop_requested()) continue;
    child.terminate();
    throw Stopped{};
  }
  if (events.result.contains("error")) throw_result_error(events.result["error"]);
  if (events.result.empty())
    throw environment_error("{} {}.\n{}", tool.name, status->describe(), last_lines(events.errors, 10));
  Report report{events.result.at("report"), events.result.at("text"), events.result.at("passed")};
  if (report.text.empty()) report.text = events.notes;  // Such as what a remote program printed.
  return report;
}

Command run_tool_command(const std::vector<Command>& tools) {
  return {.name = kRunToolCommand,
          .options = {{.name = "file", .positional = true, .required = true}},
          .hidden = true,
          .run = [tools](const Arguments& arguments, Progress&) {
            run_job_file(arguments.path("file"), tools);
            return Report{};
          }};
}

std::string read_text(const Path& path) {
  const std::string bytes = read_file(path);
  std::string converted;
  return std::string(as_utf8(bytes, converted));
}

}  // namespace fusewright
