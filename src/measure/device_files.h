#pragma once

#include <string>

#include "base/embedded.h"

namespace fusewright {

// The files of measure/device.
std::span<const EmbeddedFile> instrument_device_files();

inline std::string instrument_device_source(std::string_view name) {
  return std::string(embedded_contents(instrument_device_files(), name));
}

}  // namespace fusewright
