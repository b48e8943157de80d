#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace fusewright {

using Path = std::filesystem::path;

// All of these throw an input error that names the file and the cause.
std::string read_file(const Path& path);

// Creates the folder and writes by rename, so that a reader sees the old contents or the new, never a part.
void write_file(const Path& path, std::string_view contents);

// Fails as write_file would, so that a command can refuse before it works. Leaves an existing file alone.
void check_writable(const Path& path);

// Waits for writes in progress and blocks later ones. Called just before the process exits on a signal.
void stop_file_writes();

class MappedFile {
 public:
  explicit MappedFile(const Path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::string_view bytes() const { return bytes_; }

 private:
  std::string_view bytes_;
};

// Closes a file descriptor when it goes out of scope.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  ~Descriptor();
  Descriptor(Descriptor&& other) noexcept;
  Descriptor& operator=(Descriptor&& other) noexcept;

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

}  // namespace fusewright
