#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/files.h"

namespace fusewright {

// A folder under the user's cache folder, or under a temporary one if that cannot be written.
Path writable_cache_folder(std::string_view kind);

// The file that `build` made for `key`, building it first if it is missing. `key` must hold everything that
// the result depends on.
Path cached_file(std::string_view kind, std::string_view key, const std::function<std::string()>& build);

}  // namespace fusewright
