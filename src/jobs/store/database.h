#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/files.h"

namespace fusewright {

using SqlValue = std::variant<int64_t, std::string>;
using SqlRow = std::vector<std::string>;

// Statements are written once for both databases: parameters are $1, $2, ..., and now_ms() is the
// database's own clock, so that routers agree on when a lease ends.
class Sql {
 public:
  virtual ~Sql() = default;

  virtual std::vector<SqlRow> run(const std::string& statement, const std::vector<SqlValue>& values = {}) = 0;

  // Reaches every router's listener once the transaction commits.
  virtual void notify(const std::string& message) = 0;
};

// Safe to share between threads. While it is out of reach, calls throw an HttpError 503.
class Database : public Sql {
 public:
  using Listener = std::function<void(const std::string& message)>;

  virtual bool is_postgres() const = 0;
  virtual void transaction(const std::function<void(Sql&)>& work) = 0;  // Rolls back if `work` throws.

  // Set it once, before any other use. Messages can be missed, so a listener must also look for itself.
  virtual void listen(Listener listener) = 0;
};

std::unique_ptr<Database> open_sqlite(const Path& file);
std::unique_ptr<Database> open_postgres(const std::string& url);

// `url` is postgresql://..., or empty for SQLite in `data_folder`. The schema is brought up to date.
std::unique_ptr<Database> open_database(const std::string& url, const Path& data_folder);

// Runs the steps that the database has not had yet, each with its version number in one transaction.
using Migration = std::vector<std::string>;
void migrate(Database& database, const std::vector<Migration>& steps);

}  // namespace fusewright
