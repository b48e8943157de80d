#include "jobs/api/job_routes.h"

#include "jobs/fields.h"
#include "support/crypto.h"

namespace fusewright {
namespace {

void stream_events(JobBoard& board, Exchange& exchange) {
  own_job(board, exchange);
  if (const std::string last = exchange.head.header("last-event-id"); !last.empty())
    exchange.query["after"] = last;
  int64_t after = exchange.query_integer("after", 0);
  const bool follow = exchange.query_text("follow") != "false";
  exchange.begin_stream("text/event-stream");
  while (true) {
    const EventPage page = board.events(exchange.id, after, Seconds(follow ? 5 : 0));
    std::string text;
    for (const std::string& event : page.events) text += fmt::format("id: {}\ndata: {}\n\n", ++after, event);
    if (page.ended) text += fmt::format("event: end\ndata: {}\n\n", dump_json(own_job(board, exchange)));
    // A comment keeps proxies from closing a quiet stream, and shows when the client has left.
    exchange.send_piece(text.empty() ? ": waiting\n\n" : text);
    if (page.ended || (!follow && page.events.empty())) break;
  }
  exchange.end_stream();
}

Json describe_command(const Command& command) {
  static constexpr const char* kKinds[] = {"flag",   "text",  "integer", "number",
                                           "choice", "input", "output",  "updated"};
  Json options = Json::array();
  for (const Option& option : command.options) {
    if (option.name == "config") continue;
    options.push_back({{"name", option.name},
                       {"kind", kKinds[static_cast<int>(option.kind)]},
                       {"help", option.help},
                       {"required", option.required},
                       {"repeated", option.repeated},
                       {"default", option.default_value},
                       {"choices", option.choices}});
  }
  return {{"name", command.name}, {"summary", command.summary}, {"options", options}};
}

void add_file_routes(Api& api, const FileStore& files) {
  api.routes.push_back({"POST", "/api/v1/files/missing", Access::kAnyToken, [&](Exchange& exchange) {
                          const Json request = exchange.read_json();
                          Json missing = Json::array();
                          for (const Json& hash : array_field(request, "sha256")) {
                            if (!files.use(hash.is_string() ? hash.get<std::string>() : ""))
                              missing.push_back(hash);
                          }
                          exchange.reply_json({{"missing", missing}});
                        }});
  const auto store = [&](Exchange& exchange) {
    if (!exchange.id.empty()) files.path_of(exchange.id);
    const uint64_t size = exchange.head.content_length.value_or(0);
    if (size <= FileStore::kMaxFileBytes) files.check_room(size);
    const std::string hash = files.add(
        [&](const ByteSink& sink) { exchange.read_body(FileStore::kMaxFileBytes, sink); }, exchange.id);
    exchange.reply_json({{"sha256", hash}}, 201);
  };
  api.routes.push_back({"POST", "/api/v1/files", Access::kAnyToken, store});
  api.routes.push_back({"PUT", "/api/v1/files/{sha256}", Access::kAnyToken, store});
  api.routes.push_back({"GET", "/api/v1/files/{sha256}", Access::kAnyToken,
                        [&](Exchange& exchange) { exchange.reply_file(files.path_of(exchange.id)); }});
}

}  // namespace

Json own_job(JobBoard& board, const Exchange& exchange) {
  std::optional<Json> job = is_hex(exchange.id, kJobIdDigits) ? board.find(exchange.id) : std::nullopt;
  if (!job || (exchange.caller.role != Role::kAdmin && (*job)["owner"] != exchange.caller.name)) {
    throw HttpError(404, fmt::format("there is no job '{}'; it may have expired", exchange.id.substr(0, 64)));
  }
  return std::move(*job);
}

void require_files(const FileStore& store, const std::vector<JobFile>& files) {
  for (const JobFile& file : files) {
    if (!store.use(file.sha256))
      throw input_error("{} has not been uploaded: PUT /api/v1/files/{}", file.path, file.sha256);
  }
}

void add_job_routes(Api& api, JobBoard& board, const FileStore& files, const std::vector<Command>& commands) {
  add_file_routes(api, files);
  api.routes.push_back({"POST", "/api/v1/jobs", Access::kUser, [&](Exchange& exchange) {
                          const Json request = exchange.read_json();
                          const auto id = field<std::string>(request, "id", random_hex(kJobIdDigits));
                          if (!is_hex(id, kJobIdDigits))
                            throw input_error("'id' must be {} lower-case hex digits", kJobIdDigits);
                          const JobSpec job = admit_job(request, commands);
                          require_files(files, job.files);
                          board.submit(id, exchange.caller.name, job);
                          const Json stored = board.find(id).value();
                          if (stored["owner"] != exchange.caller.name || stored["spec"] != job.to_json()) {
                            throw HttpError(409, fmt::format("another job has the id {}", id));
                          }
                          exchange.reply_json(stored, 201);
                        }});
  api.routes.push_back(
      {"GET", "/api/v1/jobs", Access::kUser, [&](Exchange& exchange) {
         const JobFilter filter{.owner = exchange.caller.role == Role::kAdmin ? "" : exchange.caller.name,
                                .state = exchange.query_text("state"),
                                .before = exchange.query_text("before"),
                                .limit = exchange.query_integer("limit", 50)};
         if (filter.limit > 1000) throw input_error("'limit' may be at most 1000");
         if (!filter.before.empty() && !is_hex(filter.before, kJobIdDigits))
           throw input_error("'before' must be a job's id");
         if (has_ended(filter.state) && !filter.state.empty() && filter.state != "succeeded" &&
             filter.state != "failed" && filter.state != "cancelled") {
           throw input_error("'state' must be queued, running, succeeded, failed or cancelled");
         }
         exchange.reply_json({{"jobs", board.list(filter)}});
       }});
  api.routes.push_back({"GET", "/api/v1/jobs/{id}", Access::kUser,
                        [&](Exchange& exchange) { exchange.reply_json(own_job(board, exchange)); }});
  api.routes.push_back({"POST", "/api/v1/jobs/{id}/cancel", Access::kUser, [&](Exchange& exchange) {
                          own_job(board, exchange);
                          board.cancel(exchange.id);
                          exchange.reply_json(own_job(board, exchange));
                        }});
  api.routes.push_back({"GET", "/api/v1/jobs/{id}/events", Access::kUser,
                        [&](Exchange& exchange) { stream_events(board, exchange); }});
  api.routes.push_back({"GET", "/api/v1/workers", Access::kUser,
                        [&](Exchange& exchange) { exchange.reply_json({{"workers", board.workers()}}); }});
  api.routes.push_back({"GET", "/api/v1/commands", Access::kUser, [&](Exchange& exchange) {
                          Json described = Json::array();
                          for (const Command& command : commands)
                            described.push_back(describe_command(command));
                          exchange.reply_json({{"commands", described}});
                        }});
}

}  // namespace fusewright
