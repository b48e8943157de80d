#pragma once

#include <cstdint>
#include <string_view>

namespace fusewright {

// Where a long command says what it is doing. This base class says nothing; each face brings its own.
// Calls may come from several threads.
class Progress {
 public:
  virtual ~Progress() = default;

  virtual void stage(std::string_view /*title*/) {}
  virtual void advance(int64_t /*done*/, int64_t /*total*/) {}  // Within the current stage.
  virtual void note(std::string_view /*message*/) {}            // A line that should stay in view.
};

}  // namespace fusewright
