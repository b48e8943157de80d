#include "base/error.h"
#include "jobs/file_io.h"
#include "jobs/store/database.h"

namespace fusewright {
namespace {

// A released step is never edited: a change to the schema is a new step at the end.
std::vector<Migration> schema_steps(bool postgres) {
  Migration first = {
      R"(CREATE TABLE tokens (
           id TEXT PRIMARY KEY, name TEXT NOT NULL, role TEXT NOT NULL, hash TEXT NOT NULL UNIQUE,
           created_at BIGINT NOT NULL, revoked_at BIGINT NOT NULL DEFAULT 0))",
      "CREATE TABLE workers (id TEXT PRIMARY KEY, info TEXT NOT NULL, seen_at BIGINT NOT NULL)",
      // Each distinct set of needs, so that a claim reads these few rows and not every waiting job.
      "CREATE TABLE queues (needs TEXT PRIMARY KEY, used_at BIGINT NOT NULL)",
      fmt::format(R"(CREATE TABLE jobs (
           number {} PRIMARY KEY, id TEXT NOT NULL UNIQUE, owner TEXT NOT NULL, command TEXT NOT NULL,
           needs TEXT NOT NULL, state TEXT NOT NULL, attempt BIGINT NOT NULL DEFAULT 0,
           worker_id TEXT NOT NULL DEFAULT '', worker TEXT NOT NULL DEFAULT 'null',
           lease_until BIGINT NOT NULL DEFAULT 0, submitted_at BIGINT NOT NULL,
           started_at BIGINT NOT NULL DEFAULT 0, finished_at BIGINT NOT NULL DEFAULT 0,
           event_count BIGINT NOT NULL DEFAULT 0, event_bytes BIGINT NOT NULL DEFAULT 0,
           attempt_events BIGINT NOT NULL DEFAULT 0,
           spec TEXT NOT NULL, result TEXT NOT NULL DEFAULT 'null'))",
                  postgres ? "BIGSERIAL" : "INTEGER"),
      "CREATE INDEX queued_jobs ON jobs (needs, number) WHERE state = 'queued'",
      "CREATE INDEX running_jobs ON jobs (worker_id) WHERE state = 'running'",
      "CREATE INDEX jobs_by_owner ON jobs (owner, number)",
      R"(CREATE TABLE events (
           job TEXT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE, number BIGINT NOT NULL,
           event TEXT NOT NULL, PRIMARY KEY (job, number)))",
  };
  if (postgres) {
    first.emplace_back(
        "CREATE FUNCTION now_ms() RETURNS BIGINT LANGUAGE sql AS"
        " 'SELECT (extract(epoch FROM clock_timestamp()) * 1000)::BIGINT'");
  }
  const Migration web_app = {
      "ALTER TABLE jobs ADD COLUMN subject TEXT NOT NULL DEFAULT ''",
      R"(CREATE TABLE sessions (
           hash TEXT PRIMARY KEY, token TEXT NOT NULL REFERENCES tokens (id), kind TEXT NOT NULL,
           expires_at BIGINT NOT NULL))",
  };
  return {first, web_app};
}

}  // namespace

void migrate(Database& database, const std::vector<Migration>& steps) {
  for (bool current = false; !current;) {
    database.transaction([&](Sql& sql) {
      // Routers may start together.
      if (database.is_postgres()) sql.run("SELECT pg_advisory_xact_lock(hashtext('fusewright schema'))");
      sql.run("CREATE TABLE IF NOT EXISTS schema_versions (version BIGINT PRIMARY KEY)");
      const int64_t version =
          std::stoll(sql.run("SELECT COALESCE(MAX(version), 0) FROM schema_versions")[0][0]);
      if (version > steps.size()) {
        throw environment_error(
            "the job store has schema version {}, and this Fusewright knows only {}: upgrade this router",
            version, steps.size());
      }
      current = version == steps.size();
      if (current) return;
      for (const std::string& statement : steps[version]) sql.run(statement);
      sql.run("INSERT INTO schema_versions VALUES ($1)", {version + 1});
    });
  }
}

std::unique_ptr<Database> open_database(const std::string& url, const Path& data_folder) {
  const bool postgres = url.starts_with("postgresql://") || url.starts_with("postgres://");
  // The text is not shown, since it may hold a password.
  if (!postgres && !url.empty())
    throw input_error("--database takes a postgresql:// URL; leave it out to use SQLite");
  create_private_folder(data_folder);
  std::unique_ptr<Database> database =
      postgres ? open_postgres(url) : open_sqlite(data_folder / "jobs.sqlite");
  migrate(*database, schema_steps(postgres));
  return database;
}

}  // namespace fusewright
