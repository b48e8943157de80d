#pragma once

#include <mutex>
#include <string>

#include "jobs/client/output_sink.h"
#include "support/progress.h"

namespace fusewright {

// Progress on standard error: one redrawn line with a bar on a terminal, and plain lines elsewhere.
class TerminalProgress : public Progress, public OutputSink {
 public:
  explicit TerminalProgress(bool stdout_is_taken);
  ~TerminalProgress() override;

  void stage(std::string_view title) override;
  void advance(int64_t done, int64_t total) override;
  void note(std::string_view message) override;
  void output(bool is_error, std::string_view text) override;

 private:
  void redraw(const std::string& line);

  std::mutex mutex_;
  bool on_terminal_;
  bool stdout_is_taken_;
  bool line_shown_ = false;
  std::string title_;
};

}  // namespace fusewright
