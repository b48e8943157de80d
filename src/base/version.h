#pragma once

#include <string_view>

namespace fusewright {

std::string_view version();

}  // namespace fusewright
