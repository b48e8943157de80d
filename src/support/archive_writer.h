#pragma once

#include <memory>
#include <string>
#include <string_view>

struct archive;

namespace fusewright {

// Builds an archive in memory. Entries have no dates or owners, so equal contents give equal bytes.
class ArchiveWriter {
 public:
  enum class Format { kZip, kTarGzip };

  explicit ArchiveWriter(Format format);

  void add(const std::string& name, std::string_view contents, bool is_executable = false);
  std::string finish();

 private:
  void check(bool succeeded) const;

  std::string bytes_;
  std::unique_ptr<archive, int (*)(archive*)> writer_;
};

}  // namespace fusewright
