#include "plan/plan.h"

#include <algorithm>
#include <set>

namespace fusewright {

int64_t Size::evaluate(std::span<const int64_t> symbols) const {
  if (kind == Kind::kConstant) return value;
  if (kind == Kind::kSymbol) return symbols[value];
  const int64_t a = operands.at(0).evaluate(symbols);
  const int64_t b = operands.at(1).evaluate(symbols);
  switch (kind) {
    case Kind::kAdd:
      return a + b;
    case Kind::kMultiply:
      return a * b;
    case Kind::kFloorDivide:
      return b == 0 ? 0 : (a - (a % b + b) % b) / b;
    case Kind::kModulo:
      return b == 0 ? 0 : (a % b + b) % b;
    default:
      return kind == Kind::kMin ? std::min(a, b) : std::max(a, b);
  }
}

int64_t Buffer::count(std::span<const int64_t> symbols) const {
  int64_t elements = 1;
  for (const Size& extent : shape) elements *= extent.evaluate(symbols);
  return elements;
}

std::string Plan::translation_unit(std::span<const Kernel> chosen) const {
  std::string text;
  std::set<std::string> included;
  for (const Kernel& kernel : chosen) {
    for (const std::string& header : kernel.headers) {
      if (included.insert(header).second) text += headers.at(header) + "\n";
    }
  }
  for (const Kernel& kernel : chosen) text += kernel.source + "\n";
  return text;
}

}  // namespace fusewright
