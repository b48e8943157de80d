#include "support/archive_writer.h"

#include <archive.h>
#include <archive_entry.h>

#include "base/error.h"
#include "support/utf8_locale.h"

namespace fusewright {

ArchiveWriter::ArchiveWriter(Format format) : writer_(archive_write_new(), archive_write_free) {
  archive* writer = writer_.get();
  const Utf8Locale locale;
  if (format == Format::kZip) {
    archive_write_set_format_zip(writer);
    archive_write_zip_set_compression_store(writer);
  } else {
    // Weights hardly compress, so harder work would only cost time.
    archive_write_set_format_pax_restricted(writer);
    archive_write_add_filter_gzip(writer);
    archive_write_set_options(writer, "gzip:compression-level=1,gzip:!timestamp");
  }
  archive_write_set_bytes_in_last_block(writer, 1);
  const auto append = [](archive*, void* bytes, const void* block, size_t size) -> la_ssize_t {
    static_cast<std::string*>(bytes)->append(static_cast<const char*>(block), size);
    return static_cast<la_ssize_t>(size);
  };
  check(archive_write_open(writer, &bytes_, nullptr, append, nullptr) == ARCHIVE_OK);
}

void ArchiveWriter::add(const std::string& name, std::string_view contents, bool is_executable) {
  const Utf8Locale locale;
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                       archive_entry_free);
  archive_entry_set_pathname(entry.get(), name.c_str());
  archive_entry_set_size(entry.get(), std::ssize(contents));
  archive_entry_set_filetype(entry.get(), AE_IFREG);
  archive_entry_set_perm(entry.get(), is_executable ? 0755 : 0644);
  archive_entry_set_mtime(entry.get(), 946'684'800, 0);  // tar warns of the epoch itself.
  check(archive_write_header(writer_.get(), entry.get()) >= ARCHIVE_WARN);
  constexpr size_t kBlock = 1 << 24;
  for (size_t start = 0; start < contents.size(); start += kBlock) {
    const std::string_view block = contents.substr(start, kBlock);
    check(archive_write_data(writer_.get(), block.data(), block.size()) == std::ssize(block));
  }
}

std::string ArchiveWriter::finish() {
  check(archive_write_close(writer_.get()) == ARCHIVE_OK);
  return std::move(bytes_);
}

void ArchiveWriter::check(bool succeeded) const {
  const char* cause = archive_error_string(writer_.get());
  FUSEWRIGHT_CHECK(succeeded, "an archive could not be made: {}", cause != nullptr ? cause : "");
}

}  // namespace fusewright
