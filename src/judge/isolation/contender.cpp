#include "judge/isolation/contender.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "measure/host/python_host.h"

namespace fusewright {
namespace {

constexpr double kStartSeconds = 600;
constexpr Seconds kCensusInterval(0.1);

Json contender_request(const std::string& function, const Json& arguments) {
  return {{"function", "judging.contender." + function},
          {"arguments", arguments.is_null() ? Json::object() : arguments}};
}

// The process may claim any verdict, but only one that counts against it is believed.
std::string_view claimed_verdict(const std::string& name) {
  for (const auto known :
       {verdict::kCompileError, verdict::kOutOfMemory, verdict::kGpuFault, verdict::kNotJudged}) {
    if (name == known) return known;
  }
  return verdict::kRaised;
}

}  // namespace

Contender::Contender(const SandboxNeeds& needs, Limits limits, Descriptor tensor_socket)
    : sandbox_(needs), limits_(limits), log_(::memfd_create("output", MFD_CLOEXEC)) {
  if (!log_) throw environment_error("cannot capture the kernel's output: {}", std::strerror(errno));
  auto [near_end, far_end] = socket_pair();
  const timeval patience{.tv_sec = 30};  // For a process that has stopped reading its requests.
  ::setsockopt(near_end.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  channel_ = std::make_unique<Channel>(std::move(near_end));
  ProcessOptions options = sandbox_.options_for(python_host_command());
  options.descriptors = {{1, log_.get()}, {2, log_.get()}, {3, far_end.get()}, {4, tensor_socket.get()}};
  process_ = std::make_unique<ChildProcess>(options);
  channel_->send(contender_request(
      "start", {{"max_file_bytes", Limits::kFileBytes}, {"gpu", needs.gpu ? Json(*needs.gpu) : Json()}}));
}

Contender::~Contender() {
  if (alive()) ended(verdict::kPassed, "");
}

void Contender::signal_all(int signal) const {
  process_->send_signal(signal);
  for (const int process : tree_.outside_group) {
    if (::kill(-process, signal) != 0) ::kill(process, signal);  // It may lead a group of its own.
  }
}

std::string Contender::last_output() const {
  std::string tail(1500, '\0');
  const off_t from = std::max<off_t>(0, ::lseek(log_.get(), 0, SEEK_END) - std::ssize(tail));
  tail.resize(std::max<ssize_t>(0, ::pread(log_.get(), tail.data(), tail.size(), from)));
  return trim(tail).empty() ? "" : "\nIts last output:\n" + indent(trim(last_lines(tail, 8)), "  ");
}

Failure Contender::ended(std::string_view verdict, const std::string& what) {
  process_->send_signal(SIGSTOP);
  tree_ = process_tree_under(process_->id());
  signal_all(SIGKILL);
  process_.reset();
  return {verdict, what + (verdict == verdict::kFlooded ? "" : last_output())};
}

Failure Contender::died(ExitStatus exit) {
  // Bubblewrap reports a signal as a shell would.
  if (sandbox_.has_bubblewrap() && exit.code > 128) exit = {.signal = exit.code - 128};
  if (exit.signal == SIGKILL)
    return ended(verdict::kOutOfMemory, "it was killed, most likely for want of memory");
  return ended(verdict::kCrashed, "its process " + exit.describe());
}

void Contender::enforce_limits() {
  if (::lseek(log_.get(), 0, SEEK_END) > Limits::kOutputBytes) {
    throw ended(verdict::kFlooded, fmt::format("it printed more than {} MiB", Limits::kOutputBytes >> 20));
  }
  if (since_census_.seconds() < kCensusInterval.count() && tree_.count > 0) return;
  tree_ = process_tree_under(process_->id());
  since_census_ = Stopwatch();
  if (tree_.private_bytes > limits_.memory_bytes) {
    throw ended(verdict::kOutOfMemory, fmt::format("it took more than {} of memory (see --memory-limit)",
                                                   format_bytes(static_cast<double>(limits_.memory_bytes))));
  }
  if (tree_.count > Limits::kProcesses) {
    throw ended(verdict::kFlooded, fmt::format("it started more than {} processes", Limits::kProcesses));
  }
}

Json Contender::await_reply(double seconds) {
  for (const Stopwatch watch;;) {
    Json reply;
    Channel::Status status = Channel::Status::kClosed;
    try {
      status = channel_->receive(reply, kCensusInterval);
    } catch (const Error&) {
      throw ended(verdict::kRejected, "it wrote to the judge's channel");
    }
    if (status == Channel::Status::kReceived) return reply;
    const bool closed = status == Channel::Status::kClosed;
    if (const auto exit = process_->wait_for(closed ? kCensusInterval : Seconds(0))) throw died(*exit);
    enforce_limits();
    if (watch.seconds() > seconds) {
      throw ended(verdict::kTimedOut, fmt::format("it did not finish in {:g} s (see --timeout)", seconds));
    }
  }
}

Json Contender::ask(const std::string& function, const Json& arguments) {
  if (!alive()) throw Failure(verdict::kCrashed, "its process had already ended");
  if (!std::exchange(started_, true)) {
    try {
      const Json reply = await_reply(kStartSeconds);
      if (reply.contains("error")) throw Failure(verdict::kCrashed, reply["error"]);
    } catch (const Failure& failure) {
      throw environment_error(
          "the kernel's process did not start: {}{}", failure.what(),
          sandbox_.has_bubblewrap()
              ? "\nIf that is for want of a file, name it with --include, or use --no-bubblewrap."
              : "");
    }
    tree_ = process_tree_under(process_->id());
  }
  const Stopwatch watch;
  signal_all(SIGCONT);
  channel_->send(contender_request(function, arguments));
  Json reply = await_reply(limits_.seconds);
  signal_all(SIGSTOP);
  last_wall_us_ = 1e6 * watch.seconds();
  enforce_limits();
  signal_all(SIGSTOP);  // Reaches those that the census has just found.

  if (!reply.is_object() || !reply.value("result", Json()).is_object()) {
    throw ended(verdict::kRejected, "it broke the process that runs it: " + dump_json(reply).substr(0, 1000));
  }
  Json result = std::move(reply["result"]);
  interpreted_bfloat16_ = result.value("interpreted_bfloat16", false);
  if (!result.contains("failure")) return result;
  const std::string_view verdict = claimed_verdict(result["failure"].at("verdict"));
  const std::string message = result["failure"].at("message");
  // A fault leaves the GPU unusable for the rest of the process's life.
  throw verdict == verdict::kGpuFault ? ended(verdict, message) : Failure(verdict, message);
}

}  // namespace fusewright
