#include "cli/terminal_progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "support/settings.h"

namespace fusewright {
namespace {

void print_line(std::string_view line) { std::fputs(fmt::format("{}\n", line).c_str(), stderr); }

}  // namespace

TerminalProgress::TerminalProgress(bool stdout_is_taken)
    : on_terminal_(::isatty(STDERR_FILENO) != 0 && environment_variable("TERM") != "dumb"),
      stdout_is_taken_(stdout_is_taken) {}

TerminalProgress::~TerminalProgress() {
  if (line_shown_) redraw("");
}

void TerminalProgress::redraw(const std::string& line) {
  // Wrapping is off while the line is drawn, so that a long one can still be erased.
  std::fputs(fmt::format("\r\x1b[K\x1b[?7l{}\x1b[?7h", line).c_str(), stderr);
  line_shown_ = !line.empty();
}

void TerminalProgress::stage(std::string_view title) {
  const std::lock_guard lock(mutex_);
  title_ = title;
  on_terminal_ ? redraw(title_) : print_line(title);
}

void TerminalProgress::advance(int64_t done, int64_t total) {
  constexpr int64_t kWidth = 24;
  const std::lock_guard lock(mutex_);
  if (!on_terminal_ || total <= 0) return;
  const int64_t filled = std::clamp<int64_t>(done * kWidth / total, 0, kWidth);
  redraw(fmt::format("{} [{}{}] {}/{}", title_, std::string(filled, '#'), std::string(kWidth - filled, ' '),
                     done, total));
}

void TerminalProgress::note(std::string_view message) {
  const std::lock_guard lock(mutex_);
  const bool was_shown = line_shown_;
  if (was_shown) redraw("");
  print_line(message);
  if (was_shown) redraw(title_);
}

void TerminalProgress::output(bool is_error, std::string_view text) {
  const std::lock_guard lock(mutex_);
  if (line_shown_) redraw("");
  std::FILE* stream = is_error || stdout_is_taken_ ? stderr : stdout;
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

}  // namespace fusewright
