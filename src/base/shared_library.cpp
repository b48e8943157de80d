#include "base/shared_library.h"

#include <dlfcn.h>

#include "base/error.h"

namespace fusewright {

std::optional<SharedLibrary> SharedLibrary::open_any(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (void* handle = ::dlopen(name.c_str(), RTLD_NOW)) return SharedLibrary(handle, name);
  }
  return std::nullopt;
}

SharedLibrary SharedLibrary::open(const std::string& name) {
  if (std::optional<SharedLibrary> library = open_any({name})) return *library;
  throw environment_error("cannot load {}: {}", name, ::dlerror());
}

void* SharedLibrary::address_of(const char* symbol) const {
  if (void* address = ::dlsym(handle_, symbol)) return address;
  throw environment_error("{} has no function {}; it may be too old", name_, symbol);
}

}  // namespace fusewright
