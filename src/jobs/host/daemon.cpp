#include "jobs/host/daemon.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "jobs/file_io.h"
#include "support/process.h"
#include "support/settings.h"

namespace fusewright {
namespace {

constexpr int kLockDescriptor = 3;

}  // namespace

void Daemon::start(const std::vector<std::string>& arguments, std::string_view input) const {
  create_private_folder(folder_);
  Descriptor lock;
  // is_running() in another process holds it for a moment.
  for (int tries = 0; !(lock = lock_file(folder_ / "lock", false)); ++tries) {
    if (tries == 20) throw input_error("it is already running");
    std::this_thread::sleep_for(Seconds(0.01));
  }
  const Descriptor standard_input(::memfd_create("input", MFD_CLOEXEC));
  write_all(standard_input.get(), input, "memory");
  ::lseek(standard_input.get(), 0, SEEK_SET);

  const std::string program = own_executable(), log = folder_ / "log";
  std::vector<char*> words = {const_cast<char*>(program.c_str())};
  for (const std::string& argument : arguments) words.push_back(const_cast<char*>(argument.c_str()));
  words.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, standard_input.get(), STDIN_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, lock.get(), kLockDescriptor);
  posix_spawn_file_actions_addclosefrom_np(&actions, kLockDescriptor + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  pid_t id = 0;
  const int failure = ::posix_spawn(&id, program.c_str(), &actions, &attributes, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (failure != 0) throw environment_error("cannot start {}: {}", program, std::strerror(failure));
  write_all(lock.get(), fmt::format("{:<16}", id), folder_ / "lock");
}

bool Daemon::is_running() const {
  const Descriptor lock(::open((folder_ / "lock").c_str(), O_RDONLY | O_CLOEXEC));
  return lock && ::flock(lock.get(), LOCK_SH | LOCK_NB) != 0;
}

void Daemon::ask_to_stop() const {
  if (!is_running()) return;
  if (const int id = std::stoi(read_file(folder_ / "lock")); id > 1) ::kill(id, SIGTERM);
}

std::string Daemon::log_tail() const {
  return std::filesystem::exists(folder_ / "log") ? last_lines(read_file(folder_ / "log"), 10) : "";
}

void Daemon::keep_lock_from_children() { ::fcntl(kLockDescriptor, F_SETFD, FD_CLOEXEC); }

}  // namespace fusewright
