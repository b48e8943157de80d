#include "jobs/file_store.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "support/crypto.h"
#include "support/http_reader.h"

namespace fusewright {

FileStore::FileStore(Path folder) : folder_(std::move(folder)) {
  std::filesystem::create_directories(folder_);
}

Path FileStore::path_of(const std::string& hash) const {
  if (!is_hex(hash, 64)) throw input_error("a file is named by its SHA-256, as 64 lower-case hex digits");
  return folder_ / hash;
}

bool FileStore::use(const std::string& hash) const {
  return ::utimensat(AT_FDCWD, path_of(hash).c_str(), nullptr, 0) == 0;
}

void FileStore::check_room(int64_t bytes) const {
  const auto available = static_cast<int64_t>(std::filesystem::space(folder_).available);
  if (bytes + kReservedBytes <= available) return;
  throw HttpError(507, fmt::format("the disk that holds {} is full: {} is free, and {} must stay so",
                                   folder_.string(), format_bytes(available), format_bytes(kReservedBytes)));
}

std::string FileStore::add(const ByteSource& source, const std::string& expected_hash) const {
  constexpr int64_t kCheckEvery = 4 << 20;
  IncomingFile file(folder_ / "incoming", 0600);
  int64_t checked_for = 0;
  const auto guarded = [&](const ByteSink& sink) {
    source([&](std::string_view block) {
      checked_for -= block.size();
      if (checked_for < 0) {
        check_room(block.size());
        checked_for = kCheckEvery;
      }
      sink(block);
    });
  };
  std::string hash = file.fill(guarded, expected_hash);
  file.sync();
  file.commit(hash);
  ::fsync(Descriptor(::open(folder_.c_str(), O_RDONLY | O_CLOEXEC)).get());
  return hash;
}

void FileStore::expire(std::chrono::milliseconds unused_for) const {
  const auto now = std::filesystem::file_time_type::clock::now();
  std::error_code gone;  // Another process may be doing the same.
  for (const auto& entry : std::filesystem::directory_iterator(folder_, gone)) {
    const bool is_partial = entry.path().extension() == ".tmp";
    const auto used = entry.last_write_time(gone);
    if (!gone && now - used > (is_partial ? std::chrono::hours(1) : unused_for))
      std::filesystem::remove(entry, gone);
  }
}

}  // namespace fusewright
