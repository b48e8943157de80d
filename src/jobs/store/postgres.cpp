#include <libpq-fe.h>
#include <poll.h>

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "base/shared_library.h"
#include "base/text.h"
#include "jobs/store/database.h"
#include "support/http_reader.h"

namespace fusewright {
namespace {

// Opened at run time, so that the program starts where PostgreSQL's client is not installed.
struct Libpq {
  SharedLibrary library = open_library();

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name to declare.
#define FUSEWRIGHT_LIBPQ_FUNCTION(name) decltype(&::name) name = bound<decltype(::name)>(#name)
  FUSEWRIGHT_LIBPQ_FUNCTION(PQconnectdbParams);
  FUSEWRIGHT_LIBPQ_FUNCTION(PQstatus);
  FUSEWRIGHT_LIBPQ_FUNCTION(PQerrorMessage);
  FUSEWRIGHT_LIBPQ_FUNCTION(PQfinish);
  FUSEWRIGHT_LIBPQ_FUNCTION(PQsetNoticeProcessor);
  FUSEWRIGHT_LIBPQ_FUNCTION(PQprepare);
  FUSEWRIGHT_LIBPQ_FUNCTION(PQexecPrepared);
  FUSEWRIGHT_LIBPQ_FUNCTION(PQresultStatus);
  FUSEWRIGHT_LIBPQ_FUNCTION(PQresultErrorField);
  FUSEWRIGHT_LIBPQ_FUNCTION(PQntuples);
  FUSEWRIGHT_LIBPQ_FUNCTION(PQnfields);
  FUSEWRIGHT_LIBPQ_FUNCTION(PQgetvalue);
  FUSEWRIGHT_LIBPQ_FUNCTION(PQclear);
  FUSEWRIGHT_LIBPQ_FUNCTION(PQtransactionStatus);
  FUSEWRIGHT_LIBPQ_FUNCTION(PQsocket);
  FUSEWRIGHT_LIBPQ_FUNCTION(PQconsumeInput);
  FUSEWRIGHT_LIBPQ_FUNCTION(PQnotifies);
  FUSEWRIGHT_LIBPQ_FUNCTION(PQfreemem);
#undef FUSEWRIGHT_LIBPQ_FUNCTION

  static SharedLibrary open_library() {
    if (auto found = SharedLibrary::open_any({"libpq.so.5"})) return *found;
    throw environment_error("PostgreSQL's client library, libpq.so.5, was not found: install libpq5");
  }

  template <class Function>
  Function* bound(const char* name) const {
    Function* function = nullptr;
    library.bind(function, name);
    return function;
  }
};

const Libpq& pq() {
  static const Libpq loaded;
  return loaded;
}

class PostgresConnection : public Sql {
 public:
  explicit PostgresConnection(const std::string& url) : handle_(nullptr, pq().PQfinish) {
    // Later keys win, so the URL can change these.
    const char* keys[] = {"connect_timeout",  "keepalives_idle", "tcp_user_timeout",
                          "application_name", "dbname",          nullptr};
    const char* values[] = {"5", "10", "20000", "fusewright", url.c_str(), nullptr};
    handle_.reset(pq().PQconnectdbParams(keys, values, 1));
    if (!is_up()) throw HttpError(503, replace_all(failure(), url, "the --database URL"));
    pq().PQsetNoticeProcessor(handle_.get(), [](void*, const char*) {}, nullptr);
    // A router that hangs must not keep its row locks.
    PostgresConnection::run("SET idle_in_transaction_session_timeout = '30s'", {});
  }

  std::vector<SqlRow> run(const std::string& statement, const std::vector<SqlValue>& values) override {
    std::vector<std::string> texts;
    std::vector<const char*> pointers;
    texts.reserve(values.size());
    pointers.reserve(values.size());
    for (const SqlValue& value : values) {
      pointers.push_back(
          texts.emplace_back(std::visit([](const auto& held) { return fmt::format("{}", held); }, value))
              .c_str());
    }
    const Result result = checked(pq().PQexecPrepared(handle_.get(), prepared(statement).c_str(),
                                                      pointers.size(), pointers.data(), nullptr, nullptr, 0));
    std::vector<SqlRow> rows(pq().PQntuples(result.get()));
    for (int i = 0; i < rows.size(); ++i) {
      for (int j = 0; j < pq().PQnfields(result.get()); ++j)
        rows[i].emplace_back(pq().PQgetvalue(result.get(), i, j));
    }
    return rows;
  }

  void notify(const std::string& message) override { run("SELECT pg_notify('fusewright', $1)", {message}); }

  bool is_up() const { return pq().PQstatus(handle_.get()) == CONNECTION_OK; }
  bool in_transaction() const { return pq().PQtransactionStatus(handle_.get()) != PQTRANS_IDLE; }

  void receive_for_a_moment(const Database::Listener& listener) {
    pollfd socket{.fd = pq().PQsocket(handle_.get()), .events = POLLIN};
    ::poll(&socket, 1, 200);
    if (pq().PQconsumeInput(handle_.get()) == 0) throw HttpError(503, failure());
    while (PGnotify* notice = pq().PQnotifies(handle_.get())) {
      const std::string message = notice->extra;
      pq().PQfreemem(notice);
      listener(message);
    }
  }

 private:
  using Result = std::unique_ptr<PGresult, void (*)(PGresult*)>;

  std::string failure() const {
    return fmt::format("PostgreSQL: {}", trim(pq().PQerrorMessage(handle_.get())));
  }

  const std::string& prepared(const std::string& statement) {
    if (!names_.contains(statement)) {
      const std::string name = fmt::format("s{}", names_.size());
      checked(pq().PQprepare(handle_.get(), name.c_str(), statement.c_str(), 0, nullptr));
      names_[statement] = name;
    }
    return names_[statement];
  }

  Result checked(PGresult* made) const {
    Result result(made, pq().PQclear);
    const ExecStatusType status = pq().PQresultStatus(made);
    if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK) return result;
    const char* field = pq().PQresultErrorField(made, PG_DIAG_SQLSTATE);
    const std::string_view state = field != nullptr ? field : "08";
    // A lost connection, a deadlock or a shutdown passes; 53100 is a full disk.
    const bool passing =
        !is_up() || state.starts_with("08") || state.starts_with("40") || state.starts_with("57");
    throw HttpError(passing ? 503 : state == "53100" ? 507 : 500, failure());
  }

  std::unique_ptr<PGconn, void (*)(PGconn*)> handle_;
  std::map<std::string, std::string> names_;
};

class Postgres : public Database {
 public:
  explicit Postgres(std::string url) : url_(std::move(url)) {}

  bool is_postgres() const override { return true; }

  std::vector<SqlRow> run(const std::string& statement, const std::vector<SqlValue>& values) override {
    std::vector<SqlRow> rows;
    with_connection([&](Sql& sql) { rows = sql.run(statement, values); });
    return rows;
  }

  void notify(const std::string& message) override {
    with_connection([&](Sql& sql) { sql.notify(message); });
  }

  void transaction(const std::function<void(Sql&)>& work) override {
    with_connection([&](Sql& sql) {
      sql.run("BEGIN");
      work(sql);
      sql.run("COMMIT");
    });
  }

  void listen(Listener listener) override {
    listening_ = std::jthread([this, listener = std::move(listener)](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        try {
          PostgresConnection connection(url_);
          connection.run("LISTEN fusewright", {});
          while (!stop.stop_requested()) connection.receive_for_a_moment(listener);
        } catch (const Error&) {
          std::this_thread::sleep_for(Seconds(0.3));
        }
      }
    });
  }

 private:
  static constexpr int kMaxConnections = 8;
  using Pooled = std::unique_ptr<PostgresConnection>;

  void with_connection(const std::function<void(Sql&)>& work) {
    Pooled connection = borrow();
    try {
      if (!connection) connection = std::make_unique<PostgresConnection>(url_);
      work(*connection);
    } catch (...) {
      give_back(std::move(connection));
      throw;
    }
    give_back(std::move(connection));
  }

  // Null if the borrower must open one.
  Pooled borrow() {
    std::unique_lock lock(mutex_);
    if (!returned_.wait_for(lock, Seconds(20), [&] { return borrowed_ < kMaxConnections; })) {
      throw HttpError(503, "PostgreSQL is too busy to answer");
    }
    ++borrowed_;
    if (idle_.empty()) return nullptr;
    Pooled connection = std::move(idle_.back());
    idle_.pop_back();
    return connection;
  }

  void give_back(Pooled connection) {
    try {
      if (connection && connection->in_transaction()) connection->run("ROLLBACK", {});
    } catch (const Error&) {
      connection.reset();
    }
    const std::lock_guard lock(mutex_);
    --borrowed_;
    if (connection && connection->is_up()) {
      idle_.push_back(std::move(connection));
    } else {
      idle_.clear();  // After a restart they are all dead.
    }
    returned_.notify_one();
  }

  std::string url_;
  std::mutex mutex_;
  std::condition_variable returned_;
  std::vector<Pooled> idle_;
  int borrowed_ = 0;
  std::jthread listening_;
};

}  // namespace

std::unique_ptr<Database> open_postgres(const std::string& url) { return std::make_unique<Postgres>(url); }

}  // namespace fusewright
