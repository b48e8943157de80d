#pragma once

#include <chrono>
#include <string>

#include "jobs/file_io.h"

namespace fusewright {

// Files named by their SHA-256, in one folder that several processes may share. A file's time is its last
// use.
class FileStore {
 public:
  static constexpr int64_t kMaxFileBytes = int64_t{64} << 30;
  // Left free, so that a database on the same disk can still record that a job failed.
  static constexpr int64_t kReservedBytes = 32 << 20;

  explicit FileStore(Path folder);

  Path path_of(const std::string& hash) const;
  bool use(const std::string& hash) const;  // Whether it is there; if so, its expiry starts again.

  // Returns the hash. Throws an HttpError 507 if the disk is full, and leaves nothing behind.
  std::string add(const ByteSource& source, const std::string& expected_hash = "") const;
  void check_room(int64_t bytes) const;

  void expire(std::chrono::milliseconds unused_for) const;

 private:
  Path folder_;
};

}  // namespace fusewright
