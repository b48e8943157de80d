#include "server/router.h"

#include <algorithm>

#include "base/embedded.h"
#include "base/version.h"
#include "commands/fleet/fleet.h"
#include "jobs/fields.h"
#include "server/web_app.h"
#include "support/crypto.h"

namespace fusewright {

std::span<const EmbeddedFile> server_files();

namespace {

// Stored under its token's name, so that no other token can speak for a worker.
std::string worker_key(const Exchange& exchange, const std::string& id) {
  if (!is_hex(id, 16)) throw input_error("a worker's id must be 16 lower-case hex digits");
  return exchange.caller.name + "/" + id;
}

Attempt attempt_of(const Exchange& exchange, const Json& request) {
  if (!is_hex(exchange.id, kJobIdDigits)) throw HttpError(404, "there is no such job");
  return {exchange.id, worker_key(exchange, field<std::string>(request, "worker")),
          field<int64_t>(request, "attempt")};
}

// An older worker might lack a command or an option that the router has admitted.
void check_worker_version(const Exchange& exchange) {
  const std::string theirs = exchange.head.header(kVersionHeader);
  if (!theirs.empty() && compare_releases(theirs, version()) < 0) {
    throw HttpError(
        409, fmt::format("this worker is Fusewright {}, older than the router's {}: upgrade the worker",
                         theirs, version()));
  }
}

}  // namespace

Router::Router(const RouterSettings& settings, std::vector<Command> table, Progress& log)
    : table_(std::move(table)),
      job_commands_(job_commands(table_)),
      queue_(open_database(settings.database, settings.folder), settings.policy),
      files_(settings.folder / "files"),
      tokens_(queue_.database()),
      sessions_(queue_.database()),
      guard_(tokens_, sessions_, settings.host_names),
      assistant_(settings.language_model, queue_, files_, settings.folder / "challenges"),
      api_{.guard = [this](Exchange& exchange, Access access) { guard_.check(exchange, access); },
           .on_answered = [this](int status) { ++answers_by_status_.at(status); }},
      upkeep_([this, &log](const std::stop_token& stop) { keep_up(stop, log); }) {
  add_job_routes(api_, queue_, files_, job_commands_);
  add_worker_routes();
  add_token_routes();
  add_service_routes();
  add_workbench_routes(api_, files_, table_);
  assistant_.add_routes(api_);
  add_web_app_routes(api_, sessions_, assistant_.model_name());
}

void Router::add_worker_routes() {
  const int64_t lease_ms = queue_.policy().lease_ms;
  api_.routes.push_back(
      {"PUT", "/api/v1/workers/{id}", Access::kWorker, [this, lease_ms](Exchange& exchange) {
         const WorkerInfo info = WorkerInfo::from_json(exchange.read_json());
         check_worker_version(exchange);
         queue_.add_worker(worker_key(exchange, exchange.id), info);
         exchange.reply_json({{"lease_ms", lease_ms}});
       }});
  api_.routes.push_back({"DELETE", "/api/v1/workers/{id}", Access::kWorker, [this](Exchange& exchange) {
                           queue_.remove_worker(worker_key(exchange, exchange.id));
                           exchange.reply_json(Json::object());
                         }});
  api_.routes.push_back(
      {"POST", "/api/v1/workers/{id}/claim", Access::kWorker, [this, lease_ms](Exchange& exchange) {
         check_worker_version(exchange);
         const Seconds wait(std::min(lease_ms / 3000.0, 20.0));
         const std::optional<Json> job =
             queue_.claim(worker_key(exchange, exchange.id), wait, [&] { return exchange.client_left(); });
         exchange.reply_json({{"job", job.value_or(nullptr)}});
       }});
  api_.routes.push_back({"POST", "/api/v1/jobs/{id}/heartbeat", Access::kWorker, [this](Exchange& exchange) {
                           const Json request = exchange.read_json();
                           const Json& events = array_field(request, "events");
                           if (events.size() > 1000) throw input_error("a heartbeat may carry 1000 events");
                           queue_.heartbeat(attempt_of(exchange, request),
                                            field<int64_t>(request, "first_event", 0), events);
                           exchange.reply_json(Json::object());
                         }});
  api_.routes.push_back({"POST", "/api/v1/jobs/{id}/finish", Access::kWorker, [this](Exchange& exchange) {
                           const Json request = exchange.read_json();
                           const Json result = checked_result(object_field(request, "result"));
                           require_files(files_, files_from_json(array_field(result, "outputs")));
                           queue_.finish(attempt_of(exchange, request), result);
                           exchange.reply_json(Json::object());
                         }});
}

void Router::add_token_routes() {
  api_.routes.push_back({"POST", "/api/v1/tokens", Access::kAdmin, [this](Exchange& exchange) {
                           const Json request = exchange.read_json();
                           exchange.reply_json(
                               tokens_.create(field<std::string>(request, "name"),
                                              parse_role(field<std::string>(request, "role", "user"))),
                               201);
                         }});
  api_.routes.push_back({"GET", "/api/v1/tokens", Access::kAdmin,
                         [this](Exchange& exchange) { exchange.reply_json({{"tokens", tokens_.list()}}); }});
  api_.routes.push_back({"DELETE", "/api/v1/tokens/{id}", Access::kAdmin, [this](Exchange& exchange) {
                           exchange.reply_json({{"tokens", tokens_.revoke(exchange.id)}});
                         }});
}

void Router::add_service_routes() {
  api_.routes.push_back({"GET", "/healthz", Access::kPublic, [this](Exchange& exchange) {
                           try {
                             queue_.database().run("SELECT 1");
                           } catch (const Error&) {
                             throw HttpError(
                                 503, "the job store is out of reach");  // Its address is not for strangers.
                           }
                           exchange.reply_json({{"status", "ok"}});
                         }});
  api_.routes.push_back({"GET", "/metrics", Access::kAnyToken, [this](Exchange& exchange) {
                           exchange.reply(200, "text/plain; version=0.0.4", metrics());
                         }});
  api_.routes.push_back({"GET", "/api/v1/openapi.json", Access::kAnyToken, [](Exchange& exchange) {
                           exchange.reply(200, "application/json",
                                          embedded_contents(server_files(), "openapi.json"));
                         }});
}

std::string Router::metrics() {
  std::string text;
  const auto declare = [&](const char* name, const char* type, const char* help) {
    text += fmt::format("# HELP fusewright_{0} {1}\n# TYPE fusewright_{0} {2}\n", name, help, type);
  };
  Database& database = queue_.database();
  std::map<std::string, std::string> jobs;
  for (const SqlRow& row : database.run("SELECT state, COUNT(*) FROM jobs GROUP BY state"))
    jobs[row[0]] = row[1];
  declare("jobs", "gauge", "Stored jobs, by state.");
  for (const char* state : {"queued", "running", "succeeded", "failed", "cancelled"}) {
    text +=
        fmt::format("fusewright_jobs{{state=\"{}\"}} {}\n", state, jobs.contains(state) ? jobs[state] : "0");
  }
  declare("oldest_queued_seconds", "gauge", "How long ago the oldest waiting job was submitted.");
  const auto oldest =
      database.run("SELECT COALESCE(now_ms() - MIN(submitted_at), 0) FROM jobs WHERE state = 'queued'");
  text += fmt::format("fusewright_oldest_queued_seconds {}\n", std::stod(oldest[0][0]) / 1000);
  declare("workers", "gauge", "Registered workers.");
  text += fmt::format("fusewright_workers {}\n", database.run("SELECT COUNT(*) FROM workers")[0][0]);
  declare("http_responses_total", "counter", "Responses of this router, by status.");
  for (size_t status = 0; status < answers_by_status_.size(); ++status) {
    if (const int64_t count = answers_by_status_[status])
      text += fmt::format("fusewright_http_responses_total{{status=\"{}\"}} {}\n", status, count);
  }
  return text;
}

void Router::keep_up(const std::stop_token& stop, Progress& log) {
  const QueuePolicy& policy = queue_.policy();
  int64_t reachable_since = now_ms(), expired_at = 0;
  std::string last_failure;
  std::mutex mutex;
  std::condition_variable_any stopping;
  for (std::unique_lock lock(mutex);
       !stopping.wait_for(lock, stop, Seconds(0.5), [&] { return stop.stop_requested(); });) {
    try {
      queue_.wake_idle_workers();
      // After an outage every lease has run out through no fault of its worker, so they get one more.
      if (now_ms() - reachable_since > policy.lease_ms) queue_.recover_lost_jobs();
      if (now_ms() - expired_at > std::min<int64_t>(policy.keep_ms / 4, 600'000)) {
        expired_at = now_ms();
        queue_.expire(files_);
      }
      last_failure.clear();
    } catch (const std::exception& error) {
      reachable_since = now_ms();
      if (std::exchange(last_failure, error.what()) != error.what()) log.note(error.what());
    }
  }
}

}  // namespace fusewright
