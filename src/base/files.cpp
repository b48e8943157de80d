#include "base/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <shared_mutex>
#include <utility>

#include "base/error.h"

namespace fusewright {
namespace {

std::shared_mutex writes_in_progress;

Error file_error(std::string_view action, const Path& path, int code) {
  return input_error("cannot {} {}: {}", action, path.string(), std::strerror(code));
}

Descriptor open_to_read(const Path& path) {
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) throw file_error("read", path, errno);
  if (std::filesystem::is_directory(path)) throw file_error("read", path, EISDIR);
  return file;
}

// A hidden file beside its destination, removed unless it is committed.
class PendingFile {
 public:
  explicit PendingFile(const Path& path) : shown_(path), lock_(writes_in_progress) {
    std::error_code error;
    // Following a link keeps it a link.
    destination_ = std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
    if (error) fail(error.value());
    if (!path.has_filename() || std::filesystem::is_directory(destination_, error)) fail(EISDIR);
    std::filesystem::create_directories(destination_.parent_path(), error);
    if (error) fail(error.value());

    struct stat existing{};
    const bool exists = ::stat(destination_.c_str(), &existing) == 0;
    if (exists && ::access(destination_.c_str(), W_OK) != 0) fail(errno);
    if (exists && !S_ISREG(existing.st_mode)) {  // A device or pipe must not be renamed over.
      file_ = Descriptor(::open(destination_.c_str(), O_WRONLY | O_CLOEXEC));
    } else {
      static std::atomic<int> serial = 0;
      temporary_ = destination_.parent_path() / fmt::format(".fusewright-{}-{}.tmp", ::getpid(), serial++);
      file_ = Descriptor(::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
      if (file_ && exists) ::fchmod(file_.get(), existing.st_mode);
    }
    if (!file_) fail(errno);
  }

  ~PendingFile() {
    if (!temporary_.empty()) ::unlink(temporary_.c_str());
  }

  void commit(std::string_view contents) {
    while (!contents.empty()) {
      const ssize_t written = ::write(file_.get(), contents.data(), contents.size());
      if (written < 0 && errno != EINTR) fail(errno);
      if (written > 0) contents.remove_prefix(written);
    }
    if (temporary_.empty()) return;
    if (::rename(temporary_.c_str(), destination_.c_str()) != 0) fail(errno);
    temporary_.clear();
  }

 private:
  [[noreturn]] void fail(int code) const { throw file_error("write", shown_, code); }

  Path shown_, destination_, temporary_;
  std::shared_lock<std::shared_mutex> lock_;
  Descriptor file_;
};

}  // namespace

std::string read_file(const Path& path) {
  const Descriptor file = open_to_read(path);
  std::string contents;
  char block[1 << 16];
  while (const ssize_t count = ::read(file.get(), block, sizeof block)) {
    if (count < 0 && errno != EINTR) throw file_error("read", path, errno);
    if (count > 0) contents.append(block, count);
  }
  return contents;
}

void write_file(const Path& path, std::string_view contents) { PendingFile(path).commit(contents); }

void check_writable(const Path& path) { const PendingFile probe(path); }

void stop_file_writes() { writes_in_progress.lock(); }

MappedFile::MappedFile(const Path& path) {
  const Descriptor file = open_to_read(path);
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) throw file_error("read", path, errno);
  if (status.st_size == 0) return;
  void* address = ::mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED) throw file_error("map", path, errno);
  bytes_ = {static_cast<const char*>(address), static_cast<size_t>(status.st_size)};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

Descriptor::Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(number_, other.number_);
  return *this;
}

}  // namespace fusewright
