#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/files.h"

struct sqlite3;
struct sqlite3_stmt;

namespace fusewright {

// Failures throw an Error with SQLite's words: an input error for a file that is damaged or of another
// layout, and an environment error otherwise.
class SqliteStatement {
 public:
  // Starts afresh with these values for the placeholders.
  template <class... Values>
  SqliteStatement& with(const Values&... values) {
    reset();
    int index = 0;
    (bind(++index, values), ...);
    return *this;
  }

  bool step();  // False once there are no more rows.

  int64_t integer(int column) const;
  double number(int column) const;
  std::string_view text(int column) const;  // Valid until the next step.

 private:
  friend class SqliteFile;
  explicit SqliteStatement(sqlite3_stmt* handle);
  void reset();
  void bind(int index, int64_t value);
  void bind(int index, std::string_view value);

  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> handle_;
};

class SqliteFile {
 public:
  enum class Access { kRead, kWrite };  // kWrite creates the file. The path ":memory:" needs none.

  SqliteFile(const Path& path, Access access);

  SqliteStatement prepare(std::string_view sql) const;
  void execute(const std::string& sql) const;
  bool has_table(std::string_view name) const;
  bool has_column(std::string_view table, std::string_view name) const;

 private:
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

// Rolls back unless it is committed. One for reading sees the database as it was at its first query.
class SqliteTransaction {
 public:
  SqliteTransaction(const SqliteFile& database, SqliteFile::Access access);
  ~SqliteTransaction();
  SqliteTransaction(const SqliteTransaction&) = delete;
  SqliteTransaction& operator=(const SqliteTransaction&) = delete;

  void commit();

 private:
  const SqliteFile& database_;
  bool committed_ = false;
};

}  // namespace fusewright
