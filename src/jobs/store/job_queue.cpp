// The user's side of the queue, and its upkeep. leases.cpp has the worker's side.
#include "jobs/store/job_queue.h"

#include <algorithm>

#include "jobs/fields.h"

namespace fusewright {

using namespace queue_detail;

namespace {

constexpr const char* kRecordColumns =
    "id, command, owner, state, attempt, worker, submitted_at, started_at, finished_at, subject";

Json job_record(const SqlRow& row) {
  const auto time = [](const std::string& text) { return text == "0" ? Json() : Json(std::stoll(text)); };
  return {{"id", row[0]},
          {"command", row[1]},
          {"subject", row[9]},
          {"owner", row[2]},
          {"state", row[3]},
          {"attempt", std::stoll(row[4])},
          {"worker", Json::parse(row[5])},
          {"submitted_at", time(row[6])},
          {"started_at", time(row[7])},
          {"finished_at", time(row[8])}};
}

// The name of the first input file that an option names, by which a list can tell jobs apart.
std::string subject_of(const JobSpec& job) {
  for (const Json& value : job.options) {
    if (!value.is_string()) continue;
    const Path name = Path(value.get<std::string>()).filename();
    const auto has_name = [&](const JobFile& file) { return Path(file.path).filename() == name; };
    if (std::ranges::any_of(job.files, has_name)) return name;
  }
  return "";
}

void fail_job(Sql& sql, const std::string& id, const Error& error) {
  sql.run(
      "UPDATE jobs SET state = 'failed', finished_at = now_ms(), worker_id = '', result = $2 WHERE id = $1",
      {id, dump_json(error_result(error))});
  sql.notify(kChanged + id);
}

}  // namespace

void queue_detail::append_events(Sql& sql, const std::string& job, const std::vector<std::string>& events) {
  int64_t bytes = 0;
  for (const std::string& event : events) bytes += event.size();
  const auto count = static_cast<int64_t>(events.size());
  int64_t number =
      std::stoll(sql.run("UPDATE jobs SET event_count = event_count + $2, event_bytes = event_bytes + $3"
                         " WHERE id = $1 RETURNING event_count",
                         {job, count, bytes})[0][0]) -
      count;
  for (const std::string& event : events)
    sql.run("INSERT INTO events VALUES ($1, $2, $3)", {job, ++number, event});
  sql.notify(kChanged + job);
}

std::string queue_detail::note_event(const std::string& message) {
  return dump_json({{"type", "note"}, {"message", message}});
}

JobQueue::JobQueue(std::unique_ptr<Database> database, QueuePolicy policy)
    : policy_(policy), database_(std::move(database)) {
  database_->listen([this](const std::string& message) {
    if (message.starts_with(kQueued)) idle_workers_.wake_one(message.substr(1));
    if (message.starts_with(kChanged)) watchers_.wake_all(message.substr(1));
    if (message.starts_with(kRemoved)) idle_workers_.wake_all(message);
  });
}

void JobQueue::wake_all_requests() {
  idle_workers_.wake_all("");
  watchers_.wake_all("");
}

Needs JobQueue::choose_queue(const JobSpec& job) {
  std::vector<WorkerInfo> live;
  for (const SqlRow& row : database_->run("SELECT info FROM workers ORDER BY info")) {
    live.push_back(WorkerInfo::from_json(Json::parse(row[0])));
  }
  if (!job.needs.met_by_any(live)) throw HttpError(409, explain_no_match(job.needs, live));
  // Where both kinds would do, a job that did not ask for the CPU must not land on the router's own.
  Needs with_gpu = job.needs;
  with_gpu.tags.emplace(kDeviceTag, "gpu");
  return with_gpu.met_by_any(live) ? with_gpu : job.needs;
}

void JobQueue::submit(const std::string& id, const std::string& owner, const JobSpec& job) {
  if (!database_->run("SELECT 1 FROM jobs WHERE id = $1", {id}).empty()) return;
  if (queued_ >= policy_.max_queued)
    throw HttpError(429, fmt::format("{} jobs are waiting, which is the limit", policy_.max_queued));
  if (dump_json(job.needs.to_json()).size() > 1500) throw input_error("a job's needs may take 1500 bytes");
  const std::string needs = dump_json(choose_queue(job).to_json());
  database_->transaction([&](Sql& sql) {
    sql.run("INSERT INTO queues VALUES ($1, now_ms()) ON CONFLICT DO NOTHING", {needs});
    sql.run(
        "INSERT INTO jobs (id, owner, command, needs, state, submitted_at, spec, subject)"
        " VALUES ($1, $2, $3, $4, 'queued', now_ms(), $5, $6) ON CONFLICT DO NOTHING",
        {id, owner, job.command, needs, dump_json(job.to_json()), subject_of(job)});
    sql.notify(kQueued + needs);
  });
  ++queued_;
}

std::optional<Json> JobQueue::find(const std::string& id) {
  const auto rows =
      database_->run(fmt::format("SELECT {}, spec, result FROM jobs WHERE id = $1", kRecordColumns), {id});
  if (rows.empty()) return std::nullopt;
  Json record = job_record(rows[0]);
  record["spec"] = Json::parse(rows[0][10]);
  record["result"] = Json::parse(rows[0][11]);
  return record;
}

Json JobQueue::list(const JobFilter& filter) {
  std::string statement = fmt::format("SELECT {} FROM jobs WHERE TRUE", kRecordColumns);
  std::vector<SqlValue> values = {filter.limit};
  const auto require = [&](const char* condition, const std::string& value) {
    if (value.empty()) return;
    values.emplace_back(value);
    statement += fmt::format(fmt::runtime(condition), values.size());
  };
  require(" AND owner = ${}", filter.owner);
  require(" AND state = ${}", filter.state);
  require(" AND number < (SELECT number FROM jobs WHERE id = ${})", filter.before);
  Json records = Json::array();
  for (const SqlRow& row : database_->run(statement + " ORDER BY number DESC LIMIT $1", values))
    records.push_back(job_record(row));
  return records;
}

void JobQueue::cancel(const std::string& id) {
  database_->transaction([&](Sql& sql) {
    sql.run(
        "UPDATE jobs SET state = 'cancelled', finished_at = now_ms() WHERE id = $1 AND state IN ('queued', "
        "'running')",
        {id});
    sql.notify(kChanged + id);
  });
}

EventPage JobQueue::events(const std::string& id, int64_t after, Seconds wait) {
  Wakeups::Waiter waiter(watchers_, [&](const std::string& topic) { return topic == id; });
  EventPage page;
  int looks = 0;
  do {
    const auto jobs = database_->run("SELECT state, event_count FROM jobs WHERE id = $1", {id});
    if (jobs.empty()) throw HttpError(404, "the job has expired");
    const int64_t count = std::stoll(jobs[0][1]);
    if (after < count) {
      for (SqlRow& row :
           database_->run("SELECT event FROM events WHERE job = $1 AND number > $2 ORDER BY number LIMIT 100",
                          {id, after})) {
        page.events.push_back(std::move(row[0]));
      }
    }
    page.ended = has_ended(jobs[0][0]) && after + static_cast<int64_t>(page.events.size()) >= count;
  } while (!page.ended && page.events.empty() && ++looks < 2 && waiter.wait(wait));
  return page;
}

Json JobQueue::workers() {
  Json records = Json::array();
  for (const SqlRow& row : database_->run("SELECT info, workers.id, seen_at, (SELECT MIN(jobs.id) FROM jobs "
                                          "WHERE worker_id = workers.id AND state = 'running')"
                                          " FROM workers ORDER BY info")) {
    Json& record = records.emplace_back(Json::parse(row[0]));
    record.update(
        {{"id", row[1]}, {"seen_at", std::stoll(row[2])}, {"job", row[3].empty() ? Json() : Json(row[3])}});
  }
  return records;
}

void JobQueue::recover_lost_jobs() {
  database_->run("DELETE FROM workers WHERE seen_at < (SELECT now_ms()) - $1", {policy_.lease_ms});
  database_->transaction([&](Sql& sql) {
    for (const SqlRow& row :
         sql.run(fmt::format("SELECT id, attempt, needs, worker FROM jobs WHERE state = 'running' AND "
                             "lease_until < (SELECT now_ms()){}",
                             database_->is_postgres() ? " FOR UPDATE SKIP LOCKED" : ""))) {
      const std::string &id = row[0], worker = Json::parse(row[3])["name"];
      if (std::stoll(row[1]) >= policy_.max_attempts) {
        fail_job(
            sql, id,
            environment_error("the job lost its worker {} times, last {}. It may be what brings them down.",
                              row[1], worker));
        continue;
      }
      sql.run("UPDATE jobs SET state = 'queued', worker_id = '', worker = 'null' WHERE id = $1", {id});
      append_events(sql, id,
                    {note_event(fmt::format("The worker {} was lost; the job waits for another.", worker))});
      sql.notify(kQueued + row[2]);
    }
  });
}

void JobQueue::wake_idle_workers() {
  int64_t total = 0;
  for (const SqlRow& row :
       database_->run("SELECT needs, COUNT(*) FROM jobs WHERE state = 'queued' GROUP BY needs")) {
    const int64_t count = std::stoll(row[1]);
    total += count;
    for (int64_t left = std::min<int64_t>(count, 256); left > 0 && idle_workers_.wake_one(row[0]);) --left;
    // It also mends a queue's row that expired just as a job joined it.
    database_->run(
        "INSERT INTO queues VALUES ($1, now_ms()) ON CONFLICT (needs) DO UPDATE SET used_at = now_ms()"
        " WHERE queues.used_at < now_ms() - 60000",
        {row[0]});
  }
  queued_ = total;
}

void JobQueue::expire(const FileStore& files) {
  database_->transaction([&](Sql& sql) {
    for (const SqlRow& row :
         sql.run(fmt::format(
                     "SELECT id FROM jobs WHERE state = 'queued' AND submitted_at < (SELECT now_ms()) - $1{}",
                     database_->is_postgres() ? " FOR UPDATE SKIP LOCKED" : ""),
                 {policy_.keep_ms})) {
      fail_job(sql, row[0], environment_error("no worker took the job before it expired"));
    }
  });
  database_->run("DELETE FROM jobs WHERE finished_at > 0 AND finished_at < (SELECT now_ms()) - $1",
                 {policy_.keep_ms});
  database_->run("DELETE FROM queues WHERE used_at < (SELECT now_ms()) - 3600000");
  for (const SqlRow& live : database_->run("SELECT id FROM jobs WHERE finished_at = 0")) {
    const std::optional<Json> job = find(live[0]);
    if (!job) continue;
    for (const Json& file : job->at("spec").at("files")) files.use(file.at("sha256"));
  }
  files.expire(std::chrono::milliseconds(policy_.keep_ms));
}

}  // namespace fusewright
