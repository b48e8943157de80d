#pragma once

#include <string>
#include <string_view>

namespace fusewright {

// XXH3-128 as 32 hex digits. It names cache entries and finds damage; it does not resist an attacker.
std::string checksum(std::string_view bytes);

}  // namespace fusewright
