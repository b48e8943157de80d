#pragma once

#include <map>
#include <string>

namespace fusewright {

// The bytes of a zip file with these entries, whose names are ASCII.
std::string zip_of(const std::map<std::string, std::string>& entries);

}  // namespace fusewright
