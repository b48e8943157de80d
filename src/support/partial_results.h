#pragma once

#include <string_view>

#include "base/json_fwd.h"
#include "support/progress.h"

namespace fusewright {

// A Progress that is also this can show a part of a command's result before the command has ended.
class PartialResults {
 public:
  virtual ~PartialResults() = default;

  virtual void partial_result(std::string_view name, const Json& value) = 0;
};

inline void show_partial_result(Progress& progress, std::string_view name, const Json& value) {
  if (auto* watcher = dynamic_cast<PartialResults*>(&progress)) watcher->partial_result(name, value);
}

}  // namespace fusewright
