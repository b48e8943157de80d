#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <string_view>

#include "base/json_fwd.h"

namespace fusewright {

inline constexpr int kMaxJsonDepth = 200;

// Throws an input error that names `origin` and the place. Skips a byte-order mark.
Json parse_json(std::string_view text, std::string_view origin);

// Never throws: bytes that are not UTF-8 become U+FFFD. A negative indent gives one line.
std::string dump_json(const Json& value, int indent = -1);

// Refuses text nested deeper than kMaxJsonDepth, which would overflow the stack once copied or printed.
void check_json_depth(std::string_view text, std::string_view origin);

}  // namespace fusewright
