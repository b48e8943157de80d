#include "support/zip.h"

#include <archive.h>
#include <archive_entry.h>

#include <memory>
#include <utility>

#include "base/error.h"
#include "support/utf8_locale.h"

namespace fusewright {

ZipArchive::ZipArchive(const Path& path) : file_(path) {
  const std::string_view bytes = file_.bytes();
  if (bytes.empty()) throw input_error("{} is empty", path.string());
  if (!bytes.starts_with("PK")) throw input_error("{} is not a zip archive", path.string());

  const Utf8Locale locale;
  const std::unique_ptr<archive, decltype(&archive_read_free)> reader(archive_read_new(), archive_read_free);
  const auto damaged = [&] {
    const char* cause = archive_error_string(reader.get());
    return input_error("{} is truncated or damaged ({}); copy or export it again", path.string(),
                       cause != nullptr ? cause : "unreadable entry");
  };
  archive_read_support_format_zip_seekable(reader.get());
  // libarchive's checksum of a block goes wrong from 4 GiB on.
  constexpr size_t kLargestBlock = 1 << 30;
  if (archive_read_open_memory2(reader.get(), bytes.data(), bytes.size(), kLargestBlock) != ARCHIVE_OK)
    throw damaged();

  size_t inflation_left = bytes.size() * kMaxInflation + kInflationAllowance;
  archive_entry* entry = nullptr;
  for (int status = 0; (status = archive_read_next_header(reader.get(), &entry)) != ARCHIVE_EOF;) {
    if (status < ARCHIVE_WARN || archive_entry_pathname(entry) == nullptr) throw damaged();
    if (entries_.size() == kMaxEntries)
      throw input_error("{} has over {} entries", path.string(), kMaxEntries);
    std::string_view mapped;
    std::string copied;
    const void* block = nullptr;
    size_t size = 0;
    la_int64_t offset = 0;
    while ((status = archive_read_data_block(reader.get(), &block, &size, &offset)) != ARCHIVE_EOF) {
      if (status != ARCHIVE_OK) throw damaged();
      if (size == 0) continue;
      const char* begin = static_cast<const char*>(block);
      const bool in_file = begin >= bytes.data() && begin < bytes.data() + bytes.size();
      if (in_file && copied.empty() && (mapped.empty() || begin == mapped.data() + mapped.size())) {
        mapped = {mapped.empty() ? begin : mapped.data(), mapped.size() + size};
        continue;
      }
      if (size > inflation_left) {
        throw input_error("{} unpacks to over {} times its size", path.string(), kMaxInflation);
      }
      inflation_left -= size;
      copied.append(std::exchange(mapped, {})).append(begin, size);
    }
    if (archive_entry_filetype(entry) == AE_IFDIR) continue;
    if (!copied.empty()) {
      inflated_.push_back(std::move(copied));
      mapped = inflated_.back();
    }
    entries_[archive_entry_pathname(entry)] = mapped;
  }
}

}  // namespace fusewright
