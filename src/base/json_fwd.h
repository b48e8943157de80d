#pragma once

// For headers: the full library costs seconds in each file that includes it.
#include <nlohmann/json_fwd.hpp>

namespace fusewright {

// Keeps keys in the order they were written, so that reports read well.
using Json = nlohmann::ordered_json;

}  // namespace fusewright
