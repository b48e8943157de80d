#pragma once

#include <string_view>

#include "base/files.h"
#include "support/interrupt.h"

namespace fusewright {

// A private temporary folder, removed with its contents on destruction or on Ctrl-C.
class ScratchFolder {
 public:
  ScratchFolder();
  ~ScratchFolder();

  const Path& path() const { return path_; }
  Path operator/(std::string_view name) const { return path_ / name; }

 private:
  void remove() const;

  Path path_;
  ExitCleanup cleanup_;
};

}  // namespace fusewright
