#pragma once

// What the agent must ask for first. That follows from a call's own arguments, so nothing that the model has
// read can change it.

#include <optional>
#include <string>
#include <vector>

#include "registry/command.h"

namespace fusewright {

class Permissions {
 public:
  // For the current folder, and for files elsewhere that the user named and that may therefore be read.
  explicit Permissions(const std::vector<Path>& named);

  // Why a call needs the user's leave, as in "edits kernel.py"; nothing if it needs none. Throws an input
  // error if a file tool reaches outside the folder, which nobody may allow.
  std::optional<std::string> reason_to_ask(const Command& tool, const Arguments& arguments) const;

 private:
  std::optional<std::string> reason_in_path(const Command& tool, const Option& option,
                                            const std::string& value) const;

  Path root_;
  std::vector<Path> named_;
};

// A call as the user should see it before allowing it.
std::string described_call(const Command& tool, const Json& given);

}  // namespace fusewright
