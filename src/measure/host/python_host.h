#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "support/channel.h"
#include "support/process.h"
#include "support/scratch.h"

namespace fusewright {

// FUSEWRIGHT_PYTHON, or the Python installed beside this program, or the one on PATH.
Path find_python();

// The folder that holds this build's `fusewright` Python package, unpacked from the program on first use.
Path python_package_folder();

// The command that starts a host. It reads requests from descriptor 3.
std::vector<std::string> python_host_command();

// A Python process that holds live PyTorch objects. A request names a function in python/fusewright/_host,
// as "models.load", and gives its keyword arguments. Requests are answered in order, so one may be sent
// early and its answer collected later. What the user's code prints is kept apart, and shown if it crashes.
class PythonHost {
 public:
  // Of `extra`, the environment and the descriptors above 3 are handed to the process.
  PythonHost(ProcessOptions extra = {});

  void send(std::string_view function, const Json& arguments);
  // Throws the Error that the function raised, or an environment error if the process died or timed out.
  Json receive(std::optional<Seconds> limit = std::nullopt);
  Json call(std::string_view function, const Json& arguments);

  // Holds the process and its children still while `work` runs, so that they disturb no measurement.
  void paused_during(const std::function<void()>& work) const;

 private:
  ScratchFolder scratch_;
  std::unique_ptr<Channel> channel_;
  std::unique_ptr<ChildProcess> process_;
};

}  // namespace fusewright
