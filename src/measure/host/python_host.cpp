#include "measure/host/python_host.h"

#include <fcntl.h>

#include <csignal>

#include "base/checksum.h"
#include "base/embedded.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "support/settings.h"
#include "toolchain/cache.h"

namespace fusewright {

std::span<const EmbeddedFile> python_host_files();

namespace {

// The first entry of the search path would be the working folder, whose files could hide Python's own.
// An editable install's finder would hide the package that this build carries.
constexpr const char* kStartHost =
    "import sys; sys.path[:1] = [sys.argv.pop(), *filter(None, sys.path[:1])]; "
    "sys.meta_path.sort(key=lambda finder: 'editable' in finder.__module__); "
    "from fusewright._host.serve import main; main()";

Path unpack_package() {
  std::string identity;
  for (const EmbeddedFile& file : python_host_files())
    identity += std::string(file.name) + checksum(file.contents);
  Path folder = writable_cache_folder("python") / checksum(identity);
  for (const EmbeddedFile& file : python_host_files()) {
    std::error_code missing;
    if (std::filesystem::file_size(folder / file.name, missing) != file.contents.size()) {
      write_file(folder / file.name, file.contents);
    }
  }
  return folder;
}

}  // namespace

Path find_python() {
  if (const auto named = setting("python")) {
    if (const auto program = find_program(*named)) return *program;
    throw environment_error("FUSEWRIGHT_PYTHON or config.toml names '{}', which is not a program", *named);
  }
  for (const Path& name : {own_executable().parent_path() / "python3", Path("python3"), Path("python")}) {
    if (const auto program = find_program(name)) return *program;
  }
  throw environment_error("no Python was found. Install Python 3.10 or newer, or set FUSEWRIGHT_PYTHON.");
}

Path python_package_folder() {
  static const Path folder = unpack_package();
  return folder;
}

std::vector<std::string> python_host_command() {
  return {find_python(), "-c", kStartHost, python_package_folder()};
}

PythonHost::PythonHost(ProcessOptions extra) {
  auto [channel, far_end] = Channel::make_pair();
  channel_ = std::make_unique<Channel>(std::move(channel));
  const Descriptor log(::open((scratch_ / "log").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  extra.command = python_host_command();
  extra.descriptors.insert({{1, log.get()}, {2, log.get()}, {3, far_end.get()}});
  process_ = std::make_unique<ChildProcess>(extra);
}

void PythonHost::send(std::string_view function, const Json& arguments) {
  // A host that has died is reported by receive(), which knows why.
  channel_->send({{"function", function}, {"arguments", arguments.is_null() ? Json::object() : arguments}});
}

Json PythonHost::receive(std::optional<Seconds> limit) {
  Json reply;
  const Channel::Status status = channel_->receive(reply, limit);
  if (status == Channel::Status::kTimedOut)
    throw environment_error("Python did not answer in {} s", limit->count());
  if (status == Channel::Status::kClosed) {
    const ExitStatus exit = process_->wait();
    throw environment_error("Python ({}) {}. Its last output:\n{}", find_python().string(), exit.describe(),
                            indent(last_lines(MappedFile(scratch_ / "log").bytes(), 15), "  "));
  }
  if (!reply.contains("error")) return std::move(reply.at("result"));
  const std::string kind = reply.at("kind");
  throw Error(kind == "input"         ? Fault::kInput
              : kind == "environment" ? Fault::kEnvironment
                                      : Fault::kInternal,
              reply["error"]);
}

void PythonHost::paused_during(const std::function<void()>& work) const {
  const auto resume = [](const ChildProcess* process) { process->send_signal(SIGCONT); };
  const std::unique_ptr<ChildProcess, decltype(resume)> paused(process_.get());
  paused->send_signal(SIGSTOP);
  work();
}

Json PythonHost::call(std::string_view function, const Json& arguments) {
  send(function, arguments);
  return receive();
}

}  // namespace fusewright
