// The worker's side of the queue.
#include <algorithm>

#include "jobs/fields.h"
#include "jobs/run/supervisor.h"
#include "jobs/store/job_queue.h"

namespace fusewright {

using namespace queue_detail;

namespace {

constexpr const char* kHeldByAttempt = "id = $1 AND worker_id = $2 AND attempt = $3";

HttpError attempt_is_over(const Attempt& attempt) {
  return {409, fmt::format("the job {} was cancelled or has been taken from this worker", attempt.job)};
}

Json assignment(const SqlRow& row) {
  return {{"id", row[0]}, {"owner", row[1]}, {"attempt", std::stoll(row[2])}, {"spec", Json::parse(row[3])}};
}

// Most calls find the time fresh enough, and so write nothing.
void mark_seen(Sql& sql, const std::string& worker, const QueuePolicy& policy) {
  sql.run("UPDATE workers SET seen_at = now_ms() WHERE id = $1 AND seen_at < now_ms() - $2",
          {worker, policy.lease_ms / 5});
}

}  // namespace

void JobQueue::add_worker(const std::string& id, const WorkerInfo& info) {
  database_->run(
      "INSERT INTO workers VALUES ($1, $2, now_ms()) ON CONFLICT (id) DO UPDATE SET info = $2, seen_at = "
      "now_ms()",
      {id, dump_json(info.to_json())});
}

void JobQueue::remove_worker(const std::string& id) {
  database_->transaction([&](Sql& sql) {
    sql.run("DELETE FROM workers WHERE id = $1", {id});
    sql.notify(kRemoved + id);
  });
}

bool JobQueue::can_run(const WorkerInfo& info, const std::string& needs) {
  const std::lock_guard lock(needs_mutex_);
  if (parsed_needs_.size() > 10'000) parsed_needs_.clear();
  if (!parsed_needs_.contains(needs)) parsed_needs_[needs] = Needs::from_json(Json::parse(needs));
  return parsed_needs_[needs].met_by(info);
}

std::optional<Json> JobQueue::try_claim(const std::string& worker, const WorkerInfo& info,
                                        Wakeups::Waiter& waiter) {
  auto heads = database_->run(
      "SELECT needs, (SELECT MIN(number) FROM jobs WHERE state = 'queued' AND jobs.needs = queues.needs) "
      "FROM queues");
  std::erase_if(heads, [&](const SqlRow& head) { return head[1].empty() || !can_run(info, head[0]); });
  std::ranges::sort(heads, {}, [](const SqlRow& head) { return std::stoll(head[1]); });

  const std::string take_next = fmt::format(
      "UPDATE jobs SET state = 'running', attempt = attempt + 1, attempt_events = 0, worker_id = $2, worker "
      "= $3,"
      " started_at = now_ms(), lease_until = now_ms() + $4"
      " WHERE number = (SELECT number FROM jobs WHERE state = 'queued' AND needs = $1 ORDER BY number LIMIT "
      "1{})"
      " RETURNING id, owner, attempt, spec",
      database_->is_postgres() ? " FOR UPDATE SKIP LOCKED" : "");
  for (const SqlRow& head : heads) {
    std::vector<SqlRow> taken;
    database_->transaction([&](Sql& sql) {
      taken = sql.run(take_next, {head[0], worker, dump_json(info.to_json()), policy_.lease_ms});
      if (!taken.empty()) append_events(sql, taken[0][0], {note_event("Running on " + info.describe())});
    });
    if (taken.empty()) continue;
    waiter.settle(head[0]);
    return assignment(taken[0]);
  }
  return std::nullopt;
}

std::optional<Json> JobQueue::claim(const std::string& worker, Seconds wait,
                                    const std::function<bool()>& has_left) {
  const auto known = database_->run("SELECT info FROM workers WHERE id = $1", {worker});
  if (known.empty()) throw HttpError(404, "this worker is not registered");
  const WorkerInfo info = WorkerInfo::from_json(Json::parse(known[0][0]));
  std::atomic<bool> removed = false;
  Wakeups::Waiter waiter(idle_workers_, [&](const std::string& topic) {
    if (!topic.starts_with(kRemoved)) return can_run(info, topic);
    if (topic == kRemoved + worker) removed = true;
    return removed.load();
  });

  mark_seen(*database_, worker, policy_);
  const auto held = database_->run(
      "SELECT id, owner, attempt, spec FROM jobs WHERE worker_id = $1 AND state = 'running'", {worker});
  if (!held.empty()) return assignment(held[0]);
  const auto start = std::chrono::steady_clock::now();
  while (!removed && !has_left()) {
    if (std::optional<Json> job = try_claim(worker, info, waiter)) return job;
    if (!waiter.wait(wait - (std::chrono::steady_clock::now() - start))) break;
  }
  return std::nullopt;
}

void JobQueue::heartbeat(const Attempt& attempt, int64_t first, const Json& events) {
  database_->transaction([&](Sql& sql) {
    const auto held =
        sql.run(fmt::format("UPDATE jobs SET lease_until = now_ms() + $4 WHERE {} AND state = 'running'"
                            " RETURNING attempt_events, event_bytes",
                            kHeldByAttempt),
                {attempt.job, attempt.worker, attempt.number, policy_.lease_ms});
    if (held.empty()) throw attempt_is_over(attempt);
    mark_seen(sql, attempt.worker, policy_);

    const int64_t stored = std::stoll(held[0][0]);
    if (first < 0 || first > stored) throw input_error("'first_event' must be from 0 to {}", stored);
    std::vector<std::string> fresh;
    for (size_t i = stored - first; i < events.size(); ++i) {
      field<std::string>(events[i], "type");
      fresh.push_back(dump_json(events[i]));
    }
    if (fresh.empty()) return;
    sql.run("UPDATE jobs SET attempt_events = $2 WHERE id = $1",
            {attempt.job, stored + static_cast<int64_t>(fresh.size())});
    if (std::stoll(held[0][1]) < policy_.max_attempts * kMaxEventBytes)
      append_events(sql, attempt.job, fresh);
  });
}

void JobQueue::finish(const Attempt& attempt, const Json& result) {
  const std::string text = dump_json(result);
  database_->transaction([&](Sql& sql) {
    const auto ended = sql.run(fmt::format("UPDATE jobs SET state = $4, result = $5, finished_at = now_ms()"
                                           " WHERE {} AND state = 'running' RETURNING id",
                                           kHeldByAttempt),
                               {attempt.job, attempt.worker, attempt.number,
                                result["passed"] == true ? "succeeded" : "failed", text});
    if (!ended.empty()) return sql.notify(kChanged + attempt.job);
    const auto repeated = sql.run(fmt::format("SELECT 1 FROM jobs WHERE {} AND result = $4", kHeldByAttempt),
                                  {attempt.job, attempt.worker, attempt.number, text});
    if (repeated.empty()) throw attempt_is_over(attempt);
  });
}

}  // namespace fusewright
