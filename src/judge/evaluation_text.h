#pragma once

#include <string>

#include "base/json_fwd.h"

namespace fusewright {

// An evaluation's report, for people.
std::string evaluation_text(const Json& report);

}  // namespace fusewright
