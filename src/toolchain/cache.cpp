#include "toolchain/cache.h"

#include <unistd.h>

#include "base/checksum.h"
#include "support/scratch.h"
#include "support/settings.h"

namespace fusewright {

Path writable_cache_folder(std::string_view kind) {
  Path folder = cache_folder() / kind;
  std::error_code failure;
  std::filesystem::create_directories(folder, failure);
  if (!failure && ::access(folder.c_str(), W_OK) == 0) return folder;
  static const ScratchFolder fallback;
  std::filesystem::create_directories(fallback / kind);
  return fallback / kind;
}

Path cached_file(std::string_view kind, std::string_view key, const std::function<std::string()>& build) {
  Path file = writable_cache_folder(kind) / checksum(key);
  std::error_code missing;
  if (std::filesystem::file_size(file, missing) == 0 || missing) write_file(file, build());
  return file;
}

}  // namespace fusewright
