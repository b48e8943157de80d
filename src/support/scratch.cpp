#include "support/scratch.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "support/settings.h"

namespace fusewright {
namespace {

Path make_private_folder() {
  const Path parent = std::filesystem::absolute(environment_variable("TMPDIR").value_or("/tmp"));
  std::string name = parent / "fusewright-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) {
    throw environment_error("cannot make a temporary folder in {}: {}. Set TMPDIR to a writable folder.",
                            parent.string(), std::strerror(errno));
  }
  return name;
}

}  // namespace

ScratchFolder::ScratchFolder() : path_(make_private_folder()), cleanup_([this] { remove(); }) {}

ScratchFolder::~ScratchFolder() { remove(); }

void ScratchFolder::remove() const {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace fusewright
