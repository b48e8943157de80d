#pragma once

#include <deque>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fusewright {

// Reads a table row by row, as a profiler or a spreadsheet saved it: with commas, semicolons or tabs, with
// log lines above the header or between rows, and with numbers in any locale's style.
class CsvReader {
 public:
  // Finds the first line that `is_header` accepts. Columns are named by their keys.
  static std::optional<CsvReader> open(std::string_view text,
                                       const std::function<bool(const CsvReader&)>& is_header);

  const std::vector<std::string>& headings() const { return headings_; }
  int column(std::initializer_list<std::string_view> names) const;  // The first that exists, or -1.
  std::string_view heading_unit(int column) const;                  // "ns" for "Start (ns)".

  // Decides from these columns whether "1.234" and "1,234" are fractions. Call it before number().
  void learn_number_style(const std::vector<int>& columns);

  // Moves to the next row, passing over blank lines, log lines and repeats of the header.
  bool next();
  int line() const { return line_; }
  bool truncated() const { return truncated_; }  // The text ended inside a row, which was dropped.

  std::string_view text(int column) const;  // Empty if there is no such cell.
  // Nothing for an empty cell or "n/a". Throws an input error that names the line for other text.
  std::optional<double> number(int column) const;
  std::optional<double> number_if_any(int column) const;  // Nothing for any text.

 private:
  CsvReader(std::string_view text, char separator, int line)
      : rest_(text), separator_(separator), next_line_(line) {}
  void split_row();
  std::string_view take_quoted();

  std::string_view rest_;
  char separator_;
  char decimal_mark_ = 0;  // 0 if the file's numbers do not settle it.
  int line_ = 0, next_line_;
  bool truncated_ = false, open_quote_ = false;
  std::vector<std::string> headings_, keys_;
  std::vector<std::string_view> cells_;
  std::deque<std::string> unescaped_;
};

// A heading without case, spaces, punctuation or a unit in brackets: "Start (ns)" is "start".
std::string column_key(std::string_view heading);

// What turns a figure in `unit` into base units: nanoseconds, bytes, or per second. 1 for units with no
// scale.
double unit_scale(std::string_view unit);

}  // namespace fusewright
