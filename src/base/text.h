#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <vector>

namespace fusewright {

std::vector<std::string> split(std::string_view text, char separator);
std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

// Prefixes each line that is not empty.
std::string indent(std::string_view text, std::string_view prefix);

// The last `count` lines of a log.
std::string last_lines(std::string_view text, int count);

// "26.7 MB" and "11.0 us": three significant figures, for people.
std::string format_bytes(double bytes);
std::string format_microseconds(double microseconds);

template <class Range, class Describe>
std::string join(const Range& items, std::string_view separator, Describe describe) {
  std::string result;
  bool first = true;
  for (const auto& item : items) {
    if (!first) result += separator;
    result += describe(item);
    first = false;
  }
  return result;
}

template <class Range>
std::string join(const Range& items, std::string_view separator) {
  return join(items, separator, [](const auto& item) { return fmt::format("{}", item); });
}

}  // namespace fusewright
