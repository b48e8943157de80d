#include "jobs/run/runner.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <mutex>

#include "base/text.h"
#include "jobs/fields.h"
#include "jobs/file_io.h"
#include "jobs/job.h"
#include "jobs/run/piped_child.h"
#include "support/partial_results.h"
#include "support/settings.h"

namespace fusewright {
namespace {

class EventWriter : public Progress, public PartialResults {
 public:
  // Takes over standard output, so that nothing a command prints can be mistaken for an event.
  EventWriter() : output_(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)) {
    ::dup2(STDERR_FILENO, STDOUT_FILENO);
  }

  // The tree mirrors the client's machine, so without its prefix a path is the client's own.
  void hide_prefix(const Path& tree) {
    prefix_ = dump_json(tree.string());
    prefix_ = prefix_.substr(1, prefix_.size() - 2) + "/";
  }

  void send(const Json& event) {
    const std::string line = dump_json(event) + "\n";
    const std::lock_guard lock(mutex_);
    write_all(output_.get(), prefix_.empty() ? line : replace_all(line, prefix_, "/"), "the job's events");
  }

  void stage(std::string_view title) override { send({{"type", "stage"}, {"title", title}}); }
  void note(std::string_view message) override { send({{"type", "note"}, {"message", message}}); }
  void partial_result(std::string_view name, const Json& value) override {
    send({{"type", "partial"}, {"name", name}, {"value", value}});
  }
  void advance(int64_t done, int64_t total) override {
    if (done < total && now_ms() - last_advance_ < 200) return;
    last_advance_ = now_ms();
    send({{"type", "advance"}, {"done", done}, {"total", total}});
  }

 private:
  Descriptor output_;
  std::string prefix_;
  std::mutex mutex_;
  std::atomic<int64_t> last_advance_ = 0;
};

// So that `python` and `fusewright` in a user's command line mean those that run the job.
void put_own_tools_on_path() {
  std::vector<Path> programs = {own_executable()};
  if (const auto python = setting("python")) programs.push_back(find_program(*python).value_or(programs[0]));
  for (const Path& program : programs) {
    if (program.parent_path() == "/usr/bin") continue;
    const std::string path =
        program.parent_path().string() + ":" + environment_variable("PATH").value_or("/usr/bin:/bin");
    ::setenv("PATH", path.c_str(), 1);
  }
}

// The one place where a user's text is meant as shell syntax.
Json run_shell_command(const std::string& command, EventWriter& events) {
  PipedChild shell({.command = {"sh", "-c", command}});
  std::string unsent[2];
  const auto flush = [&](int stream, const std::string& text) {
    if (!text.empty())
      events.send({{"type", "output"}, {"stream", stream == 0 ? "stdout" : "stderr"}, {"text", text}});
  };
  std::optional<ExitStatus> status;
  while (!status) {
    status = shell.pump([&](int stream, std::string_view bytes) {
      flush(stream, take_whole_characters(unsent[stream].append(bytes)));
    });
  }
  for (const int stream : {0, 1}) flush(stream, unsent[stream]);
  return {
      {"passed", status->succeeded()},
      {"report",
       {{"schema_version", 1}, {"exit_status", status->signal != 0 ? 128 + status->signal : status->code}}}};
}

Json run_table_command(const Command& command, Json options, const Path& tree, Progress& progress) {
  const auto anchor = [&](Json& value) {
    if (value.get<std::string>().starts_with('/')) value = tree.string() + value.get<std::string>();
  };
  for (const Option& option : command.options) {
    if (!is_path_option(option) || !options.contains(option.name)) continue;
    Json& value = options[option.name];
    std::for_each(value.begin(), value.end(), anchor);  // A single value is a range of one.
  }
  const Report report = command.run(resolve_arguments(command, options), progress);
  return {{"passed", report.passed}, {"report", report.data}, {"text", report.text}};
}

Json run_described_job(const Json& job, const std::vector<Command>& commands, EventWriter& events) {
  const Path tree = field<std::string>(job, "tree");
  const auto name = field<std::string>(job, "command");
  std::filesystem::current_path(tree / field<std::string>(job, "folder"));
  put_own_tools_on_path();
  if (name == kWorkspaceExec) return run_shell_command(field<std::string>(job["options"], "command"), events);
  const auto command = std::ranges::find(commands, name, &Command::name);
  if (command == commands.end())
    throw environment_error("this worker has no command '{}': upgrade the worker", name);
  events.hide_prefix(tree);
  return run_table_command(*command, job["options"], tree, events);
}

}  // namespace

void run_job_file(const Path& file, const std::vector<Command>& commands) {
  EventWriter events;
  Json result;
  try {
    result = run_described_job(parse_json(read_file(file), file.string()), commands, events);
  } catch (const std::exception& error) {
    result = error_result(error);
  }
  events.send({{"result", result}});
}

std::string take_whole_characters(std::string& text) {
  size_t end = text.size();
  for (size_t back = 1; back <= std::min<size_t>(3, text.size()); ++back) {
    const unsigned char byte = text[text.size() - back];
    if ((byte & 0xC0) == 0x80) continue;
    const size_t length = byte >= 0xF0 ? 4 : byte >= 0xE0 ? 3 : byte >= 0xC0 ? 2 : 1;
    if (length > back) end -= back;
    break;
  }
  std::string whole = text.substr(0, end);
  text.erase(0, end);
  return whole;
}

}  // namespace fusewright
