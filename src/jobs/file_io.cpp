#include "jobs/file_io.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "support/crypto.h"
#include "support/http_reader.h"

namespace fusewright {
namespace {

[[noreturn]] void fail_to_write(const Path& path) {
  const int code = errno;
  const std::string message = fmt::format("cannot write {}: {}", path.string(), std::strerror(code));
  if (code == ENOSPC || code == EDQUOT) throw HttpError(507, message);
  throw Error(Fault::kEnvironment, message);
}

Descriptor open_created_folder(const Path& path) {
  std::filesystem::create_directories(path);
  Descriptor folder(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder) fail_to_write(path);
  return folder;
}

}  // namespace

void read_blocks(const Descriptor& file, const ByteSink& sink) {
  char block[1 << 16];
  for (off_t offset = 0; const ssize_t count = ::pread(file.get(), block, sizeof block, offset);
       offset += count) {
    if (count < 0) throw environment_error("cannot read a file: {}", std::strerror(errno));
    sink({block, static_cast<size_t>(count)});
  }
}

std::string sha256_of(const Descriptor& file) {
  Sha256 hash;
  read_blocks(file, [&](std::string_view block) { hash.add(block); });
  return hash.finish();
}

ByteSource file_source(const Path& path) {
  return [path](const ByteSink& sink) {
    const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file) throw input_error("cannot read {}: {}", path.string(), std::strerror(errno));
    read_blocks(file, sink);
  };
}

void write_all(int descriptor, std::string_view bytes, const Path& shown) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_to_write(shown);
    if (count > 0) bytes.remove_prefix(count);
  }
}

Descriptor open_folder_under(const Path& root, const Path& relative, bool create) {
  constexpr int kFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
  Descriptor folder(::open(root.c_str(), kFlags));
  for (const Path& part : relative) {
    if (!folder) break;
    Descriptor inner(::openat(folder.get(), part.c_str(), kFlags));
    if (!inner && create) {
      ::unlinkat(folder.get(), part.c_str(), 0);
      if (::mkdirat(folder.get(), part.c_str(), 0777) != 0 && errno != EEXIST) fail_to_write(relative);
      inner = Descriptor(::openat(folder.get(), part.c_str(), kFlags));
    }
    folder = std::move(inner);
  }
  if (!folder && create) fail_to_write(relative);
  return folder;
}

Descriptor open_file_under(const Path& root, const Path& relative) {
  const Descriptor folder = open_folder_under(root, relative.parent_path(), false);
  Descriptor file(
      ::openat(folder.get(), relative.filename().c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat status{};
  return ::fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode) ? std::move(file) : Descriptor();
}

void remove_tree(const Path& path) {
  namespace fs = std::filesystem;
  std::error_code error;
  fs::remove_all(path, error);
  if (!error || !fs::is_directory(fs::symlink_status(path, error))) return;
  fs::permissions(path, fs::perms::owner_all, fs::perm_options::add | fs::perm_options::nofollow, error);
  for (const auto& entry : fs::directory_iterator(path, error)) remove_tree(entry.path());
  fs::remove(path, error);
}

void create_private_folder(const Path& path) {
  const Path folder = std::filesystem::absolute(path / "").parent_path();
  std::filesystem::create_directories(folder.parent_path());
  if (::mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) fail_to_write(path);
}

Descriptor lock_file(const Path& path, bool wait) {
  Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!file) fail_to_write(path);
  if (::flock(file.get(), LOCK_EX | (wait ? 0 : LOCK_NB)) == 0) return file;
  if (errno == EWOULDBLOCK) return Descriptor();
  throw environment_error("cannot lock {}: {}", path.string(), std::strerror(errno));
}

IncomingFile::IncomingFile(Descriptor folder, Path shown, mode_t mode)
    : folder_(std::move(folder)),
      shown_(std::move(shown)),
      temporary_(fmt::format(".fusewright-{}.tmp", random_hex(16))),
      cleanup_([this] { ::unlinkat(folder_.get(), temporary_.c_str(), 0); }) {
  file_ =
      Descriptor(::openat(folder_.get(), temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!file_) fail_to_write(shown_);
}

IncomingFile::IncomingFile(const Path& destination, mode_t mode)
    : IncomingFile(open_created_folder(destination.parent_path()), destination, mode) {}

IncomingFile::~IncomingFile() { ::unlinkat(folder_.get(), temporary_.c_str(), 0); }

std::string IncomingFile::fill(const ByteSource& source, const std::string& expected) {
  Sha256 hash;
  source([&](std::string_view block) {
    hash.add(block);
    write_all(file_.get(), block, shown_);
  });
  std::string actual = hash.finish();
  if (!expected.empty() && actual != expected) {
    throw input_error("a file changed or was damaged on its way: its SHA-256 is {}, not {}", actual,
                      expected);
  }
  return actual;
}

void IncomingFile::sync() const {
  if (::fdatasync(file_.get()) != 0) fail_to_write(shown_);
}

void IncomingFile::commit(const std::string& name) {
  if (::renameat(folder_.get(), temporary_.c_str(), folder_.get(), name.c_str()) != 0) fail_to_write(shown_);
}

}  // namespace fusewright
