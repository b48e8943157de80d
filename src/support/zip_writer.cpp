#include "support/zip_writer.h"

#include <archive.h>
#include <archive_entry.h>

#include <ctime>
#include <memory>

#include "base/error.h"

namespace fusewright {

std::string zip_of(const std::map<std::string, std::string>& entries) {
  std::string bytes;
  const std::unique_ptr<archive, int (*)(archive*)> writer(archive_write_new(), archive_write_free);
  const auto require = [&](bool succeeded) {
    FUSEWRIGHT_CHECK(succeeded, "writing a zip file failed with error {}", archive_errno(writer.get()));
  };
  const auto append = [](archive*, void* sink, const void* block, size_t size) -> la_ssize_t {
    static_cast<std::string*>(sink)->append(static_cast<const char*>(block), size);
    return static_cast<la_ssize_t>(size);
  };
  archive_write_set_format_zip(writer.get());
  archive_write_set_bytes_in_last_block(writer.get(), 1);
  require(archive_write_open(writer.get(), &bytes, nullptr, append, nullptr) == ARCHIVE_OK);
  for (const auto& [name, contents] : entries) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry_set_pathname(entry.get(), name.c_str());
    archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
    archive_entry_set_mtime(entry.get(), std::time(nullptr), 0);
    archive_entry_set_size(entry.get(), std::ssize(contents));
    require(archive_write_header(writer.get(), entry.get()) == ARCHIVE_OK);
    require(archive_write_data(writer.get(), contents.data(), contents.size()) == std::ssize(contents));
  }
  require(archive_write_close(writer.get()) == ARCHIVE_OK);
  return bytes;
}

}  // namespace fusewright
