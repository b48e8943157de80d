#pragma once

#include <optional>
#include <string>
#include <vector>

namespace fusewright {

// A library opened with dlopen. It stays loaded for the life of the process, as drivers expect.
class SharedLibrary {
 public:
  // The first of `names` that loads.
  static std::optional<SharedLibrary> open_any(const std::vector<std::string>& names);
  static SharedLibrary open(const std::string& name);

  const std::string& name() const { return name_; }

  // Throws an environment error if the library lacks the symbol.
  template <class Function>
  void bind(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(address_of(symbol));
  }

 private:
  SharedLibrary(void* handle, std::string name) : handle_(handle), name_(std::move(name)) {}
  void* address_of(const char* symbol) const;

  void* handle_;
  std::string name_;
};

}  // namespace fusewright
