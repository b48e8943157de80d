#include "profile/read/csv.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "support/encoding.h"

namespace fusewright {
namespace {

// The profiled program's own output comes before the table.
constexpr size_t kMaxPreambleBytes = size_t{16} << 20;
constexpr int kVotesNeeded = 50;

// A number without the spaces and apostrophes that group its digits, or the count of instances that ncu puts
// after it. Empty if the cell is not a number.
std::string bare_number(std::string_view cell) {
  std::string bare;
  for (const char c : cell.substr(0, cell.find_first_of("({"))) {
    const bool groups_digits = c == ' ' || c == '\'' || (c & 0x80) != 0;
    if (groups_digits || c == '%') continue;
    if ((c < '0' || c > '9') && std::string_view(".,+-eE").find(c) == std::string_view::npos) return {};
    bare += c;
  }
  return bare;
}

// The decimal mark that a number proves, or 0: "1,234" and "12" prove none.
char proven_decimal_mark(std::string_view number) {
  const size_t first = number.find_first_of(".,");
  if (first == std::string_view::npos) return 0;
  const size_t last = number.find_last_of(".,");
  if (first != last) return number[first] != number[last] ? number[last] : number[last] == '.' ? ',' : '.';
  const size_t lead = number.starts_with('-') ? 1 : 0;
  const bool could_group = number.size() - last == 4 && first > lead && first - lead <= 3 &&
                           number[lead] != '0' && number.find_first_of("eE") == std::string_view::npos;
  return could_group ? 0 : number[last];
}

double plain_unit_scale(std::string_view unit, bool& is_time) {
  static const std::map<std::string, double, std::less<>> kTimes{
      {"ns", 1},        {"nsecond", 1},       {"nanosecond", 1}, {"us", 1e3},          {"usecond", 1e3},
      {"µs", 1e3},      {"μs", 1e3},          {"\xB5s", 1e3},    {"microsecond", 1e3}, {"ms", 1e6},
      {"msecond", 1e6}, {"millisecond", 1e6}, {"s", 1e9},        {"sec", 1e9},         {"second", 1e9}};
  const std::string name = to_lower(trim(unit));
  const auto time = kTimes.find(name);
  is_time = time != kTimes.end();
  if (is_time) return time->second;
  const size_t power = name.empty() ? std::string::npos : std::string_view("kmgtp").find(name[0]);
  if (power == std::string::npos) return 1;
  const std::string_view base = std::string_view(name).substr(1);
  if (base == "ib" || base == "ibyte") return std::pow(1024.0, power + 1);
  return base == "b" || base == "byte" || base == "bytes" || base == "hz" ? std::pow(1000.0, power + 1) : 1;
}

}  // namespace

std::string column_key(std::string_view heading) {
  std::string key = to_lower(heading.substr(0, heading.find_first_of("([")));
  std::erase_if(key, [](unsigned char c) { return std::isalnum(c) == 0; });
  return key;
}

std::optional<CsvReader> CsvReader::open(std::string_view text,
                                         const std::function<bool(const CsvReader&)>& is_header) {
  int line = 1;
  for (size_t begin = 0; begin < std::min(text.size(), kMaxPreambleBytes); ++line) {
    const size_t end = std::min(text.find_first_of("\r\n", begin), text.size());
    const std::string_view candidate = text.substr(begin, end - begin);
    begin = end + 1 + text.substr(end).starts_with("\r\n");
    if (candidate.size() > kMaxPreambleBytes) continue;
    for (const char separator : {',', ';', '\t', '|'}) {
      if (candidate.find(separator) == std::string_view::npos) continue;
      CsvReader reader(candidate, separator, line);
      reader.split_row();
      for (const std::string_view cell : reader.cells_) {
        reader.headings_.emplace_back(cell);
        reader.keys_.push_back(column_key(cell));
      }
      while (!reader.headings_.empty() && reader.headings_.back().empty()) reader.headings_.pop_back();
      if (!is_header(reader)) continue;
      reader.cells_.clear();
      reader.rest_ = text.substr(std::min(begin, text.size()));
      reader.next_line_ = line + 1;
      return reader;
    }
  }
  return std::nullopt;
}

int CsvReader::column(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) {
    if (const auto key = std::ranges::find(keys_, name); key != keys_.end()) return key - keys_.begin();
  }
  return -1;
}

std::string_view CsvReader::heading_unit(int column) const {
  const std::string_view heading = column < 0 ? std::string_view() : headings_[column];
  const size_t open = heading.find_first_of("([");
  if (open == std::string_view::npos) return {};
  return heading.substr(open + 1, heading.find_first_of(")]", open) - open - 1);
}

std::string_view CsvReader::take_quoted() {
  size_t close = rest_.find('"', 1);
  bool escaped = false;
  for (; close != std::string_view::npos && rest_.substr(close).starts_with("\"\""); escaped = true) {
    close = rest_.find('"', close + 2);
  }
  open_quote_ = close == std::string_view::npos;
  const std::string_view cell = rest_.substr(1, open_quote_ ? close : close - 1);
  rest_.remove_prefix(open_quote_ ? rest_.size() : close + 1);
  next_line_ += std::ranges::count(cell, '\n');
  return escaped ? unescaped_.emplace_back(replace_all(cell, "\"\"", "\"")) : cell;
}

void CsvReader::split_row() {
  cells_.clear();
  unescaped_.clear();
  line_ = next_line_++;
  while (true) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    const bool quoted = rest_.starts_with('"');
    const std::string_view quoted_cell = quoted ? take_quoted() : std::string_view();
    size_t end = 0;
    while (end < rest_.size() && rest_[end] != separator_ && rest_[end] != '\n' && rest_[end] != '\r') ++end;
    const std::string_view cell = quoted ? quoted_cell : rest_.substr(0, end);
    const bool padded = cell.starts_with(' ') || cell.ends_with(' ');
    cells_.push_back(padded ? trim(cell) : cell);
    rest_.remove_prefix(end);
    if (!rest_.starts_with(separator_)) break;
    rest_.remove_prefix(1);
  }
  if (!rest_.empty()) rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : 1);
}

bool CsvReader::next() {
  while (!rest_.empty()) {
    const char last_character = rest_.back();
    const bool is_log = rest_.starts_with("==") || rest_.starts_with('#');
    if (is_log) rest_.remove_prefix(std::min(rest_.find_first_of("\r\n"), rest_.size()));
    split_row();
    // ncu leaves out a row's last empty cells, so only a row that is far too short is not one.
    const bool is_short = cells_.size() * 2 <= headings_.size();
    const bool unfinished = rest_.empty() && last_character != '\n' && last_character != '\r';
    const bool ends_early = cells_.size() < headings_.size() && last_character != separator_;
    if (open_quote_ || (unfinished && !is_log && ends_early && cells_.size() > 1)) {
      truncated_ = true;
      return false;
    }
    if (is_short || std::ranges::all_of(cells_, &std::string_view::empty)) continue;
    if (cells_[0] != headings_[0] || text(1) != headings_[std::min<size_t>(1, headings_.size() - 1)])
      return true;
  }
  return false;
}

void CsvReader::learn_number_style(const std::vector<int>& columns) {
  int points = 0, commas = 0;
  for (CsvReader scout = *this; points + commas < kVotesNeeded && scout.next();) {
    for (const int column : columns) {
      const char mark = proven_decimal_mark(bare_number(scout.text(column)));
      points += mark == '.';
      commas += mark == ',';
    }
  }
  if (commas > 0 && points > 0) return;
  decimal_mark_ = commas > 0 ? ',' : points > 0 || separator_ != ';' ? '.' : 0;
}

std::string_view CsvReader::text(int column) const {
  return column >= 0 && column < cells_.size() ? cells_[column] : std::string_view();
}

std::optional<double> CsvReader::number_if_any(int column) const {
  const std::string_view cell = text(column);
  if (cell.empty()) return std::nullopt;
  if (int64_t whole = 0;
      std::from_chars(cell.begin(), cell.end(), whole).ptr == cell.end() && cell.size() < 19)
    return whole;
  std::string number = bare_number(cell);
  if (number.find_first_of(".,") != std::string::npos) {
    const char proven = proven_decimal_mark(number);
    if (proven == 0 && decimal_mark_ == 0) {
      throw input_error(
          "line {}: '{}' could be a fraction or a whole number, and the file's other numbers do not settle "
          "which. "
          "Save it without thousands separators",
          line_, text(column));
    }
    const char mark = proven != 0 ? proven : decimal_mark_;
    std::erase(number, mark == '.' ? ',' : '.');
    std::ranges::replace(number, ',', '.');
  }
  double value = 0;
  const char* const end = number.data() + number.size();
  const auto [stop, error] = std::from_chars(number.data() + number.starts_with('+'), end, value);
  return error == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

std::optional<double> CsvReader::number(int column) const {
  if (const std::optional<double> value = number_if_any(column)) return value;
  if (text(column).empty()) return std::nullopt;
  const std::string word = to_lower(text(column));
  const auto blanks = {"-",       "n/a", "(!) n/a", "#n/a", "na",  "nan",
                       "(!) nan", "inf", "no data", "null", "none"};
  if (std::ranges::count(blanks, word) > 0) return std::nullopt;
  throw input_error("line {}: '{}' under {} is not a number", line_, printable(shortened(text(column), 40)),
                    printable(headings_[column]));
}

double unit_scale(std::string_view unit) {
  const size_t slash = unit.find('/');
  bool is_time = false;
  const double numerator = plain_unit_scale(unit.substr(0, slash), is_time);
  if (slash == std::string_view::npos) return numerator;
  const double denominator = plain_unit_scale(unit.substr(slash + 1), is_time);
  return is_time ? numerator * 1e9 / denominator : numerator / denominator;
}

}  // namespace fusewright
