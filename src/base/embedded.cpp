#include "base/embedded.h"

#include "base/error.h"

namespace fusewright {

std::string_view embedded_contents(std::span<const EmbeddedFile> files, std::string_view name) {
  for (const EmbeddedFile& file : files) {
    if (file.name == name) return file.contents;
  }
  throw internal_error("no embedded file is named {}", name);
}

}  // namespace fusewright
