#pragma once

#include <list>
#include <map>
#include <string>
#include <string_view>

#include "base/files.h"

namespace fusewright {

// A zip or zip64 file whose checksums have been checked. Stored entries are views into the mapped file;
// only compressed ones are copied.
class ZipArchive {
 public:
  static constexpr size_t kMaxEntries = 1'000'000;
  // All compressed entries together may grow to this many times the file's size, plus kInflationAllowance.
  static constexpr size_t kMaxInflation = 100;
  static constexpr size_t kInflationAllowance = size_t{1} << 30;

  explicit ZipArchive(const Path& path);

  const std::map<std::string, std::string_view>& entries() const { return entries_; }

 private:
  MappedFile file_;
  std::list<std::string> inflated_;
  std::map<std::string, std::string_view> entries_;
};

}  // namespace fusewright
