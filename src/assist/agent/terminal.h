#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/files.h"

struct editline;
struct history;

namespace fusewright {

// Standard input, with line editing and history where it is a terminal.
class LineEditor {
 public:
  explicit LineEditor(Path history_file);
  ~LineEditor();
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;

  // Nothing at the end of input, or once `stop` is triggered.
  std::optional<std::string> read_line(const std::stop_token& stop);
  void remember(const std::string& line);

 private:
  static int read_character(editline* editor, wchar_t* character);

  Path history_file_;
  editline* editor_;
  struct history* history_;
  std::stop_token stop_;
};

// Only a person can answer: piped text is not a terminal, and what was typed ahead is thrown away.
bool can_ask();
bool ask_yes_or_no(std::string_view question, const std::stop_token& stop);

}  // namespace fusewright
