#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "support/process.h"

namespace fusewright {

// A child whose standard output (stream 0) and error (stream 1) are read as they come.
class PipedChild {
 public:
  using OnOutput = std::function<void(int stream, std::string_view bytes)>;

  explicit PipedChild(ProcessOptions options);

  // Passes on what arrives within 50 ms. Once the child has ended, passes on the rest and returns its status.
  std::optional<ExitStatus> pump(const OnOutput& on_output);

  // Asks it to end, and allows it a few seconds to clean up.
  void terminate();

 private:
  bool read_ready(int milliseconds, const OnOutput& on_output);

  std::array<Descriptor, 2> pipes_;
  std::unique_ptr<ChildProcess> child_;
};

}  // namespace fusewright
