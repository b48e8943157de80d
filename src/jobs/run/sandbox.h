#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace fusewright {

// Runs a worker's jobs under bubblewrap: the machine read-only, secrets hidden, and no other process in
// sight.
class JobSandbox {
 public:
  // Nothing if bubblewrap is missing or the system forbids it; `why_not` then says which.
  // `secrets` are hidden along with Fusewright's own folders and the user's usual credentials.
  static std::optional<JobSandbox> find(std::vector<Path> secrets, std::string& why_not);

  // The words to put before a command.
  std::vector<std::string> launcher(const std::vector<Path>& writable) const;

 private:
  explicit JobSandbox(std::vector<Path> secrets) : secrets_(std::move(secrets)) {}

  std::vector<Path> secrets_;
};

// The variables that a worker's job inherits: those that find tools and libraries, and no others.
std::map<std::string, std::string> job_environment();

// Keeps other processes of the same user from reading this one's memory and environment.
// False if its children would be privileged enough to do so anyway.
bool hide_own_memory();

// Reads a variable, and wipes it from this process's environment.
std::optional<std::string> take_secret_variable(const char* name);

}  // namespace fusewright
