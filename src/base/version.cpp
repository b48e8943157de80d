#include "base/version.h"

namespace fusewright {

std::string_view version() { return FUSEWRIGHT_VERSION; }

}  // namespace fusewright
