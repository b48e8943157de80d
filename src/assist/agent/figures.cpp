#include "assist/agent/figures.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

#include "base/text.h"

namespace fusewright {
namespace {

struct FigureUnit {
  std::string_view spelling;
  char quantity;
  double scale;
};

constexpr std::array<FigureUnit, 14> kFigureUnits = {{{"x", 'x', 1},
                                                      {"×", 'x', 1},
                                                      {"times faster", 'x', 1},
                                                      {"%", '%', 1},
                                                      {"percent", '%', 1},
                                                      {"ns", 's', 1e-9},
                                                      {"us", 's', 1e-6},
                                                      {"µs", 's', 1e-6},
                                                      {"μs", 's', 1e-6},
                                                      {"microseconds", 's', 1e-6},
                                                      {"ms", 's', 1e-3},
                                                      {"milliseconds", 's', 1e-3},
                                                      {"s", 's', 1},
                                                      {"seconds", 's', 1}}};

struct Figure {
  std::string_view text;
  char quantity;
  double value;
  double rounding;  // Half a unit of its last digit.
};

bool is_word_at(std::string_view text, size_t at) {
  return at < text.size() && (std::isalnum(static_cast<unsigned char>(text[at])) != 0 || text[at] == '_');
}

bool is_digit_at(std::string_view text, size_t at) {
  return at < text.size() && text[at] >= '0' && text[at] <= '9';
}

std::vector<Figure> figures_in(std::string_view text) {
  std::vector<Figure> figures;
  for (size_t at = 0; at < text.size(); ++at) {
    if (!is_digit_at(text, at) || (at > 0 && is_word_at(text, at - 1))) continue;
    double value = 0;
    const size_t start = at;
    const size_t end =
        std::from_chars(&text[at], text.end(), value, std::chars_format::fixed).ptr - text.data();
    const size_t point = text.substr(start, end - start).find('.');
    const double last_digit = point == std::string_view::npos ? 1 : std::pow(0.1, end - start - point - 1);
    const size_t unit_at = end + static_cast<size_t>(text.substr(end).starts_with(' '));
    at = end - 1;
    for (const FigureUnit& unit : kFigureUnits) {
      const size_t after = unit_at + unit.spelling.size();
      if (!text.substr(unit_at).starts_with(unit.spelling) || is_word_at(text, after)) continue;
      const bool is_shape = unit.quantity == 'x' && unit_at > end && is_digit_at(text, after + 1);  // 64 x 64
      if (!is_shape)
        figures.push_back({text.substr(start, after - start), unit.quantity, value * unit.scale,
                           0.501 * last_digit * unit.scale});
    }
  }
  return figures;
}

}  // namespace

std::vector<std::string> unfounded_figures(std::string_view answer, std::string_view sources) {
  const std::vector<Figure> known = figures_in(sources);
  std::vector<std::string> unfounded;
  for (const Figure& claim : figures_in(answer)) {
    const bool is_known = std::ranges::any_of(known, [&](const Figure& figure) {
      return figure.quantity == claim.quantity && std::abs(figure.value - claim.value) <= claim.rounding;
    });
    if (!is_known && std::ranges::count(unfounded, claim.text) == 0) unfounded.emplace_back(claim.text);
  }
  return unfounded;
}

std::set<size_t> cited_numbers(std::string_view text) {
  std::set<size_t> numbers;
  bool in_code = false;
  for (size_t at = 0; at < text.size(); ++at) {
    in_code ^= text[at] == '`';
    if (in_code || text[at] != '[' || (at > 0 && is_word_at(text, at - 1))) continue;
    const size_t end = text.find_first_not_of("0123456789, ", at + 1);
    if (end == std::string_view::npos || text[end] != ']') continue;
    for (const std::string& part : split(text.substr(at + 1, end - at - 1), ',')) {
      const std::string_view digits = trim(part);
      if (size_t number = 0; std::from_chars(digits.begin(), digits.end(), number).ec == std::errc())
        numbers.insert(number);
    }
  }
  return numbers;
}

}  // namespace fusewright
