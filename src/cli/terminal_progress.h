#pragma once

#include <mutex>
#include <string>

#include "support/progress.h"

namespace fusewright {

// Progress on standard error: one redrawn line with a bar on a terminal, and plain lines elsewhere.
class TerminalProgress : public Progress {
 public:
  TerminalProgress();
  ~TerminalProgress() override;

  void stage(std::string_view title) override;
  void advance(int64_t done, int64_t total) override;
  void note(std::string_view message) override;

 private:
  void redraw(const std::string& line);

  std::mutex mutex_;
  bool on_terminal_;
  bool line_shown_ = false;
  std::string title_;
};

}  // namespace fusewright
