#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace fusewright {

// Whose fault a failure is. It decides the exit status: 2 for input, 3 for the others.
enum class Fault { kInput, kEnvironment, kInternal };

// A message names the file, the place, the cause and what to do.
class Error : public std::runtime_error {
 public:
  Error(Fault fault, const std::string& message) : std::runtime_error(message), fault_(fault) {}
  Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

template <class... Args>
Error input_error(fmt::format_string<Args...> format, Args&&... args) {
  return {Fault::kInput, fmt::format(format, std::forward<Args>(args)...)};
}

template <class... Args>
Error environment_error(fmt::format_string<Args...> format, Args&&... args) {
  return {Fault::kEnvironment, fmt::format(format, std::forward<Args>(args)...)};
}

template <class... Args>
Error internal_error(fmt::format_string<Args...> format, Args&&... args) {
  return {Fault::kInternal, fmt::format(format, std::forward<Args>(args)...)};
}

}  // namespace fusewright

// An invariant of Fusewright's own. It stays on in release builds: a wrong result is worse than a slow one.
#define FUSEWRIGHT_CHECK(condition, ...)                               \
  do {                                                                 \
    if (!(condition)) throw ::fusewright::internal_error(__VA_ARGS__); \
  } while (false)
