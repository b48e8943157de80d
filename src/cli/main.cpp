#include <csignal>
#include <cstdio>

#include "base/error.h"
#include "cli/command_line.h"
#include "cli/completions.h"
#include "cli/manual.h"
#include "cli/terminal_progress.h"
#include "commands/table.h"
#include "jobs/job.h"
#include "mcp/server.h"
#include "server/serve.h"
#include "support/interrupt.h"

namespace fusewright {
namespace {

enum ExitCode { kDone = 0, kVerdictIsNo = 1, kBadInput = 2, kFailed = 3 };

void print(std::FILE* stream, const std::string& text) { std::fwrite(text.data(), 1, text.size(), stream); }

int report_failure(Fault fault, const std::string& message, bool as_json) {
  const bool internal = fault == Fault::kInternal;
  print(stderr, fmt::format("{}error: {}\n{}", internal ? "internal " : "", message,
                            internal ? "This is a fault in Fusewright; please report it.\n" : ""));
  if (as_json) {
    const char* kind = fault == Fault::kInput ? "input" : internal ? "internal" : "environment";
    print(stdout,
          dump_json({{"schema_version", 1}, {"error", {{"kind", kind}, {"message", message}}}}, 2) + "\n");
  }
  return fault == Fault::kInput ? kBadInput : kFailed;
}

Report run_with_progress(const Invocation& invocation) {
  const Arguments arguments = resolve_arguments(*invocation.command, invocation.options);
  TerminalProgress progress(invocation.as_json);
  return invocation.command->run(arguments, progress);
}

int run(int argc, char** argv) {
  Invocation invocation;
  try {
    std::vector<Command> commands = command_table();
    commands.push_back(mcp_command(commands));
    commands.push_back(serve_command(commands));
    commands.push_back(completions_command(commands));
    commands.push_back(manual_command(commands));
    invocation = parse_command_line(commands, argc, argv);
    if (invocation.command == nullptr) {
      print(stdout, invocation.help);
      return kDone;
    }
    const Report report = run_with_progress(invocation);
    print(stdout, invocation.as_json ? dump_json(report.data, 2) + "\n" : report.text);
    if (invocation.command->name == kWorkspaceExec) return report.data.at("exit_status");
    return report.passed ? kDone : kVerdictIsNo;
  } catch (const Error& error) {
    return report_failure(error.fault(), error.what(), invocation.as_json);
  } catch (const std::bad_alloc&) {
    return report_failure(Fault::kEnvironment, "this machine ran out of memory", invocation.as_json);
  } catch (const std::filesystem::filesystem_error& error) {
    return report_failure(Fault::kEnvironment, error.what(), invocation.as_json);
  } catch (const std::exception& error) {
    return report_failure(Fault::kInternal, error.what(), invocation.as_json);
  }
}

}  // namespace
}  // namespace fusewright

int main(int argc, char** argv) {
  fusewright::handle_interrupts();
  std::signal(SIGPIPE, SIG_IGN);  // A closed pipe must not skip the clean-ups.
  return fusewright::run(argc, argv);
}
