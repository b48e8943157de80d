#include "jobs/client/ssh.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/utsname.h>

#include <algorithm>

#include "base/checksum.h"
#include "base/json.h"
#include "base/text.h"
#include "base/version.h"
#include "jobs/file_io.h"
#include "jobs/host/session.h"
#include "support/settings.h"

namespace fusewright {
namespace {

constexpr int kSshFailed = 255, kNotInstalled = 97, kOtherArchitecture = 98;

// Named by content, so that the host runs the client's build and no other.
std::string remote_script(std::string_view script) {
  static const std::string build =
      fmt::format("{}-{}", version(), checksum(MappedFile("/proc/self/exe").bytes()).substr(0, 12));
  // Wrapped for sh, since the login shell may be csh or fish.
  return fmt::format(R"(sh -c 'd="${{XDG_DATA_HOME:-$HOME/.local/share}}/fusewright/versions/{}"; {}')",
                     build, script);
}

class SessionStream : public Stream {
 public:
  static std::unique_ptr<SessionStream> start(std::vector<std::string> command) {
    int ends[2];
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
      throw environment_error("cannot make a socket pair");
    const Descriptor theirs(ends[1]);
    return std::make_unique<SessionStream>(Descriptor(ends[0]), theirs, std::move(command));
  }

  SessionStream(Descriptor ours, const Descriptor& theirs, std::vector<std::string> command)
      : Stream(std::move(ours)),
        log_(::memfd_create("ssh", MFD_CLOEXEC)),
        child_({.command = std::move(command),
                .descriptors = {{0, theirs.get()}, {1, theirs.get()}, {2, log_.get()}}}) {}

  // A login script may print anything first.
  bool await_greeting() {
    std::string seen;
    for (char c = 0; !seen.ends_with(kHostGreeting); seen += c) {
      if (seen.size() > (1 << 20) || read_some(&c, 1, Seconds(120)) == 0) return false;
    }
    return true;
  }

  ExitStatus status() { return child_.wait_for(Seconds(5)).value_or(ExitStatus{.code = kSshFailed}); }

  std::string log() const {
    std::string text;
    read_blocks(log_, [&](std::string_view block) { text += block; });
    return last_lines(text, 5);
  }

 private:
  Descriptor log_;
  ChildProcess child_;
};

void install_on_host(const Url& url, Progress& progress) {
  progress.stage(fmt::format("Installing Fusewright {} on {}", version(), url.host));
  utsname system{};
  ::uname(&system);
  std::vector<std::string> command = ssh_command(url, {"-C"});
  command.push_back(remote_script(fmt::format(
      R"sh([ "$(uname -s -m)" = "Linux {}" ] || {{ uname -s -m; exit {}; }}; umask 077; mkdir -p "$d" && cat > "$d/$$" && )sh"
      R"sh([ $(wc -c < "$d/$$") -eq {} ] && chmod 700 "$d/$$" && "$d/$$" --version && mv "$d/$$" "$d/fusewright" || )sh"
      R"sh({{ rm -f "$d/$$"; exit 1; }})sh",
      system.machine, kOtherArchitecture, std::filesystem::file_size("/proc/self/exe"))));
  const Descriptor program(::open("/proc/self/exe", O_RDONLY | O_CLOEXEC));
  const ProcessResult result = run_process({.command = command, .descriptors = {{0, program.get()}}});
  if (result.status.succeeded()) return;
  if (result.status.code == kOtherArchitecture) {
    throw environment_error(
        "{} is {}, and this Fusewright is built for Linux {}. Install Fusewright there and run `fusewright "
        "worker`.",
        url.host, last_lines(result.output, 1), system.machine);
  }
  throw environment_error("cannot install Fusewright on {}: {}", url.host, last_lines(result.output, 5));
}

std::unique_ptr<Stream> open_session(const Url& url, Progress& progress) {
  std::vector<std::string> command = {own_executable(), kHostSessionCommand};
  if (!url.host.empty()) {
    command = ssh_command(url);
    command.push_back(
        remote_script(fmt::format(R"([ -x "$d/fusewright" ] || exit {}; exec "$d/fusewright" {})",
                                  kNotInstalled, kHostSessionCommand)));
  }
  for (bool installed = false;; installed = true) {
    std::unique_ptr<SessionStream> session = SessionStream::start(command);
    if (session->await_greeting()) return session;
    const ExitStatus status = session->status();
    if (status.code == kSshFailed) {
      throw NetworkError(
          fmt::format("{}\n`ssh {}` must work without a prompt: use a key, an agent or a ControlMaster.",
                      session->log(), url.host));
    }
    if (status.code != kNotInstalled || installed)
      throw NetworkError(fmt::format("its session {}: {}", status.describe(), session->log()));
    install_on_host(url, progress);
  }
}

}  // namespace

std::vector<std::string> ssh_command(const Url& url, const std::vector<std::string>& options) {
  if (!find_program("ssh")) throw environment_error("ssh was not found: install the OpenSSH client");
  std::vector<std::string> command = split(
      "ssh -T -oBatchMode=yes -oConnectTimeout=20 -oServerAliveInterval=10 -oRemoteCommand=none "
      "-oForwardAgent=no",
      ' ');
  command.insert(command.end(), options.begin(), options.end());
  if (!url.user.empty()) command.insert(command.end(), {"-l", url.user});
  if (url.port >= 0) command.insert(command.end(), {"-p", std::to_string(url.port)});
  command.insert(command.end(), {"--", url.host});
  return command;
}

std::vector<std::string> srun_command(const Url& url) {
  if (url.scheme != "slurm") return {};
  static constexpr std::string_view kOptions[] = {"account",     "constraint", "cpus-per-task", "gpus",
                                                  "gres",        "mem",        "nodelist",      "qos",
                                                  "reservation", "time"};
  std::vector<std::string> command = {"srun", "--ntasks=1", "--job-name=fusewright", "--input=none"};
  if (!url.path.empty()) command.push_back("--partition=" + url.path.substr(1));
  if (!url.query.contains("gres") && !url.query.contains("gpus")) command.emplace_back("--gres=gpu:1");
  for (const auto& [key, value] : url.query) {
    if (std::ranges::count(kOptions, key) == 0)
      throw input_error("a slurm:// URL takes {}, not '{}'", join(kOptions, ", "), key);
    command.push_back(fmt::format("--{}={}", key, value));
  }
  return command;
}

Connector host_connector(const JobTarget& target, Progress& progress) {
  const Url url = target.is_local() ? Url() : parse_url(target.url);
  const std::string settings = dump_json({{"python", target.python}, {"srun", srun_command(url)}}) + "\n";
  return [url, settings, &progress] {
    std::unique_ptr<Stream> session = open_session(url, progress);
    session->write(settings, Seconds(60));
    return session;
  };
}

}  // namespace fusewright
