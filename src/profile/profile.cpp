#include "profile/profile.h"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>

#include "base/text.h"

namespace fusewright {

std::string short_kernel_name(std::string_view name) {
  std::string named = replace_all(name, "(anonymous namespace)::", "");
  if (named.find_first_of("(<") == std::string::npos) return named;
  std::string outer;
  int depth = 0;
  for (const char c : named) {
    if (c == '(' && depth == 0) break;
    depth += c == '<';
    if (depth == 0) outer += c;
    depth -= c == '>' && depth > 0;
  }
  outer = trim(outer);
  outer.erase(0, outer.find_last_of(": ") + 1);
  // CUTLASS gives every kernel one of a few names, and says what it is in the first template argument.
  const size_t open = named.find(outer + "<");
  if ((outer.starts_with("Kernel") || outer == "device_kernel") && open != std::string::npos) {
    const size_t begin = open + outer.size() + 1;
    outer = named.substr(begin, named.find_first_of("<>,", begin) - begin);
  }
  return outer.empty() ? named : outer;
}

std::string demangled(std::string_view name) {
  std::string given(name);
  if (!name.starts_with("_Z")) return given;
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(given.c_str(), nullptr, nullptr, nullptr), std::free);
  return text ? text.get() : given;
}

}  // namespace fusewright
