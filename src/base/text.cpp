#include "base/text.h"

#include <cctype>
#include <cmath>
#include <span>

namespace fusewright {
namespace {

std::string format_with_unit(double value, std::span<const std::string_view> units) {
  size_t unit = 0;
  for (; std::abs(value) >= 999.5 && unit + 1 < units.size(); ++unit) value /= 1000;
  const int decimals = std::abs(value) >= 99.95 ? 0 : std::abs(value) >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f} {}", value, units[unit] == "B" ? 0 : decimals, units[unit]);
}

}  // namespace

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (size_t end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
    parts.emplace_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.emplace_back(text);
  return parts;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t begin = text.find_first_not_of(kSpace);
  if (begin == std::string_view::npos) return {};
  return text.substr(begin, text.find_last_not_of(kSpace) - begin + 1);
}

std::string to_lower(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return result;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

std::string indent(std::string_view text, std::string_view prefix) {
  return join(split(text, '\n'), "\n",
              [&](const std::string& line) { return line.empty() ? line : std::string(prefix) + line; });
}

std::string last_lines(std::string_view text, int count) {
  std::vector<std::string> lines = split(trim(text), '\n');
  if (lines.size() > count) lines.erase(lines.begin(), lines.end() - count);
  return join(lines, "\n");
}

std::string format_bytes(double bytes) {
  static constexpr std::string_view kUnits[] = {"B", "kB", "MB", "GB", "TB"};
  return format_with_unit(bytes, kUnits);
}

std::string format_microseconds(double microseconds) {
  static constexpr std::string_view kUnits[] = {"us", "ms", "s"};
  return format_with_unit(microseconds, kUnits);
}

}  // namespace fusewright
