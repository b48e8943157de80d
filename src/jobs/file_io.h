#pragma once

// Streamed and link-proof file work, for files of any size in folders that a job has written to.

#include <sys/types.h>

#include <functional>
#include <string>
#include <string_view>

#include "base/files.h"
#include "support/interrupt.h"

namespace fusewright {

using ByteSink = std::function<void(std::string_view)>;
using ByteSource = std::function<void(const ByteSink&)>;

void read_blocks(const Descriptor& file, const ByteSink& sink);
std::string sha256_of(const Descriptor& file);
ByteSource file_source(const Path& path);
void write_all(int descriptor, std::string_view bytes, const Path& shown);

// Opens a folder under `root` without following a link. With `create`, whatever is in the way is replaced;
// without it, the result is empty if there is no such folder.
Descriptor open_folder_under(const Path& root, const Path& relative, bool create);

// Empty unless it is a regular file that is reached through no link.
Descriptor open_file_under(const Path& root, const Path& relative);

// Removes a tree even if a job left folders in it read-only.
void remove_tree(const Path& path);

void create_private_folder(const Path& path);

// Takes an exclusive lock, held until the descriptor closes. Empty if `wait` is false and another has it.
Descriptor lock_file(const Path& path, bool wait);

// A hidden file in a folder, which takes its name when complete and is otherwise removed.
class IncomingFile {
 public:
  IncomingFile(Descriptor folder, Path shown, mode_t mode);
  IncomingFile(const Path& destination, mode_t mode);
  ~IncomingFile();

  // Copies `source`, and throws an input error unless its hash is `expected`; if that is empty, any will do.
  std::string fill(const ByteSource& source, const std::string& expected);
  void sync() const;
  void commit(const std::string& name);

 private:
  Descriptor folder_, file_;
  Path shown_;
  std::string temporary_;
  ExitCleanup cleanup_;
};

}  // namespace fusewright
