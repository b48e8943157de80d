#include "support/process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <thread>

#include "base/error.h"
#include "support/settings.h"

namespace fusewright {
namespace {

std::vector<std::string> environment_entries(const ProcessOptions& options) {
  std::vector<std::string> entries;
  for (char** entry = environ; options.inherit_environment && *entry != nullptr; ++entry) {
    const std::string name(*entry, std::strcspn(*entry, "="));
    if (!options.environment.contains(name)) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : options.environment) entries.push_back(name + "=" + value);
  return entries;
}

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

int spawn(const ProcessOptions& options) {
  const std::optional<Path> program = find_program(options.command.at(0));
  if (!program) throw environment_error("cannot run {}: no such program", options.command[0]);
  const std::vector<std::string> entries = environment_entries(options);
  const std::vector<char*> arguments = c_strings(options.command), environment = c_strings(entries);

  const Descriptor null(::open("/dev/null", O_RDWR | O_CLOEXEC));
  std::map<int, int> descriptors = options.descriptors;
  for (const int standard : {0, 1, 2}) descriptors.emplace(standard, null.get());
  const int above_targets = descriptors.rbegin()->first + 1;

  const pid_t parent = ::getpid(), child = ::fork();
  if (child < 0) throw environment_error("cannot start {}: {}", options.command[0], std::strerror(errno));
  if (child > 0) {
    ::setpgid(child, child);  // Both sides do it, so neither has to wait for the other.
    return child;
  }

  // Other threads may have held locks at the fork, so nothing from here on may allocate.
  ::setpgid(0, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent) ::_exit(127);
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGPIPE, SIG_DFL);
  for (auto& [target, source] : descriptors) source = ::fcntl(source, F_DUPFD_CLOEXEC, above_targets);
  for (const auto& [target, source] : descriptors) ::dup2(source, target);
  if (options.folder.empty() || ::chdir(options.folder.c_str()) == 0) {
    ::execve(program->c_str(), arguments.data(), environment.data());
  }
  ::_exit(127);
}

}  // namespace

std::string ExitStatus::describe() const {
  if (signal == 0) return fmt::format("exited with status {}", code);
  const char* name = ::sigabbrev_np(signal);
  return name != nullptr ? fmt::format("was killed by SIG{}", name)
                         : fmt::format("was killed by signal {}", signal);
}

ChildProcess::ChildProcess(const ProcessOptions& options)
    : id_(spawn(options)), cleanup_([this] {
        send_signal(SIGKILL);
        poll(0);
      }) {}

ChildProcess::~ChildProcess() {
  send_signal(SIGKILL);
  while (::waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

// The child is reaped only in the destructor: until then its number cannot name another group.
std::optional<ExitStatus> ChildProcess::poll(int flags) const {
  siginfo_t info{};
  while (::waitid(P_PID, id_, &info, WEXITED | WNOWAIT | flags) < 0) {
    if (errno != EINTR) return ExitStatus{.signal = SIGKILL};
  }
  if (info.si_pid == 0) return std::nullopt;
  return info.si_code == CLD_EXITED ? ExitStatus{.code = info.si_status}
                                    : ExitStatus{.signal = info.si_status};
}

ExitStatus ChildProcess::wait() { return *poll(0); }

std::optional<ExitStatus> ChildProcess::wait_for(Seconds limit) {
  const auto start = std::chrono::steady_clock::now();
  for (Seconds pause(0.0002);; pause = std::min(2 * pause, Seconds(0.01))) {
    if (const std::optional<ExitStatus> status = poll(WNOHANG)) return status;
    if (std::chrono::steady_clock::now() - start >= limit) return std::nullopt;
    std::this_thread::sleep_for(pause);
  }
}

void ChildProcess::send_signal(int signal) const { ::kill(-id_, signal); }

ProcessResult run_process(ProcessOptions options, Seconds limit) {
  const Descriptor log(::memfd_create("output", MFD_CLOEXEC));
  if (!log) throw environment_error("cannot capture a program's output: {}", std::strerror(errno));
  for (const int standard : {1, 2}) options.descriptors.emplace(standard, log.get());
  ProcessResult result;
  {
    ChildProcess child(options);
    const std::optional<ExitStatus> status = child.wait_for(limit);
    result.timed_out = !status;
    result.status = status.value_or(ExitStatus{.signal = SIGKILL});
  }
  result.output.resize(::lseek(log.get(), 0, SEEK_END));
  result.output.resize(
      std::max<ssize_t>(0, ::pread(log.get(), result.output.data(), result.output.size(), 0)));
  return result;
}

}  // namespace fusewright
