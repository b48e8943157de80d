#include "assist/agent/terminal.h"

#include <histedit.h>
#include <termios.h>
#include <unistd.h>

#include <clocale>
#include <cstdio>
#include <cwchar>

#include "assist/tools/signal_stop.h"
#include "base/error.h"
#include "base/text.h"

namespace fusewright {
namespace {

constexpr int kRememberedLines = 1000;

const char* shell_prompt(EditLine* /*editor*/) { return "> "; }

}  // namespace

LineEditor::LineEditor(Path history_file) : history_file_(std::move(history_file)) {
  std::setlocale(LC_CTYPE, "C.UTF-8");  // What is typed goes to the model as UTF-8 in any case.
  editor_ = el_init("fusewright", stdin, stderr, stderr);
  history_ = history_init();
  if (editor_ == nullptr || history_ == nullptr) throw environment_error("cannot set up line editing");
  HistEvent event;
  history(history_, &event, H_SETSIZE, kRememberedLines);
  history(history_, &event, H_SETUNIQUE, 1);
  history(history_, &event, H_LOAD, history_file_.c_str());
  el_set(editor_, EL_EDITOR, "emacs");
  el_set(editor_, EL_PROMPT, shell_prompt);
  el_set(editor_, EL_HIST, history, history_);
  el_set(editor_, EL_CLIENTDATA, this);
  // Signals go to another thread, so the library's own read would not notice Ctrl-C.
  el_wset(editor_, EL_GETCFN, read_character);
  el_source(editor_, nullptr);
}

LineEditor::~LineEditor() {
  el_end(editor_);
  history_end(history_);
}

int LineEditor::read_character(editline* editor, wchar_t* character) {
  void* self = nullptr;
  el_get(editor, EL_CLIENTDATA, &self);
  std::mbstate_t state{};
  for (char byte = 0; read_input(&byte, 1, static_cast<LineEditor*>(self)->stop_) == 1;) {
    const size_t used = std::mbrtowc(character, &byte, 1, &state);
    if (used <= 1) return 1;
    if (used == static_cast<size_t>(-1)) state = {};
  }
  return 0;
}

std::optional<std::string> LineEditor::read_line(const std::stop_token& stop) {
  stop_ = stop;
  if (can_ask()) el_resize(editor_);
  int count = 0;
  const char* line = el_gets(editor_, &count);
  if (line == nullptr || count <= 0 || stop.stop_requested()) return std::nullopt;
  return std::string(trim(line));
}

void LineEditor::remember(const std::string& line) {
  if (!can_ask()) return;
  HistEvent event;
  history(history_, &event, H_ENTER, line.c_str());
  history(history_, &event, H_SAVE, history_file_.c_str());
}

bool can_ask() { return ::isatty(STDIN_FILENO) != 0 && ::isatty(STDERR_FILENO) != 0; }

bool ask_yes_or_no(std::string_view question, const std::stop_token& stop) {
  if (!can_ask()) return false;
  ::tcflush(STDIN_FILENO, TCIFLUSH);
  std::fputs(fmt::format("{} [y/N] ", question).c_str(), stderr);
  std::string line;
  for (char byte = 0; byte != '\n'; line += byte) {
    if (read_input(&byte, 1, stop) == 0) return false;
  }
  const std::string answer = to_lower(trim(line));
  return answer == "y" || answer == "yes";
}

}  // namespace fusewright
