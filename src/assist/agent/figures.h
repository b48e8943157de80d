#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace fusewright {

// The speed-ups, times and percentages in `answer` that `sources` does not hold, even after rounding.
std::vector<std::string> unfounded_figures(std::string_view answer, std::string_view sources);

// The numbers that a text cites as [2] or [1, 3], outside code.
std::set<size_t> cited_numbers(std::string_view text);

}  // namespace fusewright
