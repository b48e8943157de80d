#include <fcntl.h>
#include <sqlite3.h>

#include <chrono>
#include <map>
#include <mutex>
#include <utility>

#include "base/text.h"
#include "jobs/store/database.h"
#include "support/http_reader.h"

namespace fusewright {
namespace {

void sqlite_now_ms(sqlite3_context* context, int /*count*/, sqlite3_value** /*values*/) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  sqlite3_result_int64(context, std::chrono::duration_cast<std::chrono::milliseconds>(now).count());
}

// One connection: SQLite has one writer at a time anyway, and a mutex hands over sooner than its file lock.
class Sqlite : public Database {
 public:
  explicit Sqlite(const Path& file) : file_(file) {
    // Made here so that it, and the log that copies its mode, are private.
    if (!std::filesystem::exists(file))
      Descriptor(::open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600)).get();
    sqlite3* opened = nullptr;
    const int code = sqlite3_open(file.c_str(), &opened);
    connection_.reset(opened);
    check(code);
    sqlite3_busy_timeout(opened, 10'000);
    check(
        sqlite3_create_function(opened, "now_ms", 0, SQLITE_UTF8, nullptr, sqlite_now_ms, nullptr, nullptr));
    check(sqlite3_exec(opened,
                       "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON",
                       nullptr, nullptr, nullptr));
  }

  bool is_postgres() const override { return false; }
  void listen(Listener listener) override { listener_ = std::move(listener); }
  void notify(const std::string& message) override { messages_.push_back(message); }

  std::vector<SqlRow> run(const std::string& statement, const std::vector<SqlValue>& values) override {
    const std::lock_guard lock(mutex_);
    const Statement running(prepared(statement), sqlite3_reset);
    for (int i = 0; i < values.size(); ++i) {
      const auto* text = std::get_if<std::string>(&values[i]);
      check(text != nullptr
                ? sqlite3_bind_text(running.get(), i + 1, text->data(), text->size(), SQLITE_STATIC)
                : sqlite3_bind_int64(running.get(), i + 1, std::get<int64_t>(values[i])));
    }
    std::vector<SqlRow> rows;
    int code = SQLITE_OK;
    while ((code = sqlite3_step(running.get())) == SQLITE_ROW) {
      SqlRow& row = rows.emplace_back();
      for (int i = 0; i < sqlite3_column_count(running.get()); ++i) {
        const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(running.get(), i));
        row.emplace_back(text != nullptr ? text : "");
      }
    }
    check(code);
    return rows;
  }

  void transaction(const std::function<void(Sql&)>& work) override {
    std::unique_lock lock(mutex_);
    messages_.clear();
    run("BEGIN IMMEDIATE", {});
    try {
      work(*this);
      run("COMMIT", {});
    } catch (...) {
      sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
      throw;
    }
    const std::vector<std::string> messages = std::exchange(messages_, {});
    lock.unlock();
    for (const std::string& message : messages) listener_(message);
  }

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

  sqlite3_stmt* prepared(const std::string& statement) {
    if (!statements_.contains(statement)) {
      sqlite3_stmt* made = nullptr;
      check(sqlite3_prepare_v2(connection_.get(), replace_all(statement, "$", "?").c_str(), -1, &made,
                               nullptr));
      statements_.emplace(statement, Statement(made, sqlite3_finalize));
    }
    return statements_.at(statement).get();
  }

  void check(int code) const {
    if (code == SQLITE_OK || code == SQLITE_DONE) return;
    throw HttpError(code == SQLITE_FULL                           ? 507
                    : code == SQLITE_BUSY || code == SQLITE_IOERR ? 503
                                                                  : 500,
                    fmt::format("the job store {}: {}", file_.string(), sqlite3_errmsg(connection_.get())));
  }

  Path file_;
  std::recursive_mutex mutex_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_{nullptr, sqlite3_close};
  std::map<std::string, Statement> statements_;
  std::vector<std::string> messages_;
  Listener listener_ = [](const std::string&) {};
};

}  // namespace

std::unique_ptr<Database> open_sqlite(const Path& file) { return std::make_unique<Sqlite>(file); }

}  // namespace fusewright
