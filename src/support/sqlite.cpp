#include "support/sqlite.h"

#include <sqlite3.h>

#include "base/error.h"

namespace fusewright {
namespace {

constexpr int kSqliteWaitMilliseconds = 60'000;

void check_sqlite(int status, sqlite3* database) {
  if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE) return;
  const bool bad_file = status == SQLITE_CORRUPT || status == SQLITE_NOTADB || status == SQLITE_ERROR;
  throw Error(bad_file ? Fault::kInput : Fault::kEnvironment, sqlite3_errmsg(database));
}

}  // namespace

SqliteStatement::SqliteStatement(sqlite3_stmt* handle) : handle_(handle, sqlite3_finalize) {}

void SqliteStatement::reset() { sqlite3_reset(handle_.get()); }

void SqliteStatement::bind(int index, int64_t value) {
  check_sqlite(sqlite3_bind_int64(handle_.get(), index, value), sqlite3_db_handle(handle_.get()));
}

void SqliteStatement::bind(int index, std::string_view value) {
  const char* const bytes = value.empty() ? "" : value.data();
  check_sqlite(sqlite3_bind_text64(handle_.get(), index, bytes, value.size(), SQLITE_TRANSIENT, SQLITE_UTF8),
               sqlite3_db_handle(handle_.get()));
}

bool SqliteStatement::step() {
  const int status = sqlite3_step(handle_.get());
  check_sqlite(status, sqlite3_db_handle(handle_.get()));
  return status == SQLITE_ROW;
}

int64_t SqliteStatement::integer(int column) const { return sqlite3_column_int64(handle_.get(), column); }
double SqliteStatement::number(int column) const { return sqlite3_column_double(handle_.get(), column); }

std::string_view SqliteStatement::text(int column) const {
  const auto* bytes = reinterpret_cast<const char*>(sqlite3_column_text(handle_.get(), column));
  return {bytes == nullptr ? "" : bytes, static_cast<size_t>(sqlite3_column_bytes(handle_.get(), column))};
}

SqliteFile::SqliteFile(const Path& path, Access access) : handle_(nullptr, sqlite3_close_v2) {
  const int flags =
      access == Access::kRead ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
  // An absolute path is never taken for a "file:" URI.
  const Path name = path == ":memory:" ? path : std::filesystem::absolute(path);
  sqlite3* opened = nullptr;
  const int status = sqlite3_open_v2(name.c_str(), &opened, flags | SQLITE_OPEN_NOMUTEX, nullptr);
  handle_.reset(opened);
  check_sqlite(status, opened);
  sqlite3_busy_timeout(opened, kSqliteWaitMilliseconds);
  sqlite3_db_config(opened, SQLITE_DBCONFIG_ENABLE_VIEW, 0,
                    nullptr);  // A stranger's view could run for ever.
}

SqliteStatement SqliteFile::prepare(std::string_view sql) const {
  sqlite3_stmt* statement = nullptr;
  check_sqlite(
      sqlite3_prepare_v2(handle_.get(), sql.data(), static_cast<int>(sql.size()), &statement, nullptr),
      handle_.get());
  return SqliteStatement(statement);
}

void SqliteFile::execute(const std::string& sql) const {
  check_sqlite(sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr), handle_.get());
}

bool SqliteFile::has_table(std::string_view name) const {
  return prepare("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?").with(name).step();
}

bool SqliteFile::has_column(std::string_view table, std::string_view name) const {
  return prepare("SELECT 1 FROM pragma_table_info(?) WHERE name = ?").with(table, name).step();
}

SqliteTransaction::SqliteTransaction(const SqliteFile& database, SqliteFile::Access access)
    : database_(database) {
  database_.execute(access == SqliteFile::Access::kWrite ? "BEGIN IMMEDIATE" : "BEGIN");
}

SqliteTransaction::~SqliteTransaction() {
  try {
    if (!committed_) database_.execute("ROLLBACK");
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): SQLite has rolled back by itself.
  }
}

void SqliteTransaction::commit() {
  database_.execute("COMMIT");
  committed_ = true;
}

}  // namespace fusewright
