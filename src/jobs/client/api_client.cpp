#include "jobs/client/api_client.h"

#include <algorithm>
#include <set>
#include <thread>

#include "base/text.h"
#include "base/version.h"
#include "jobs/api/exchange.h"
#include "jobs/client/ssh.h"
#include "jobs/fields.h"

namespace fusewright {
namespace {

HttpClient client_for(const JobTarget& target, Progress& progress, Connector connector) {
  if (!target.is_router()) return {"localhost", host_connector(target, progress)};
  const Url url = parse_url(target.url);
  return {url.authority(), connector ? std::move(connector) : url_connector(url, target.authorities)};
}

std::string refusal_message(const HttpResponse& response) {
  if (response.head.header(kVersionHeader).empty()) {
    return fmt::format("it answered {} {}, and not as a Fusewright router does", response.head.status,
                       http_reason(response.head.status));
  }
  return field<std::string>(object_field(parse_message(response.body, "the router's answer"), "error"),
                            "message");
}

}  // namespace

ApiClient::ApiClient(const JobTarget& target, Progress& progress, Connector connector)
    : keep_trying([this](Seconds elapsed) { return answers_ > 0 && elapsed < Seconds(600); }),
      target_(target),
      progress_(progress),
      prefix_((target.is_router() ? parse_url(target.url).path : "") + "/api/v1"),
      http_(client_for(target, progress, std::move(connector))) {}

HttpResponse ApiClient::send(HttpRequest request) {
  request.target = prefix_ + request.target;
  request.silence_limit = silence_limit;
  request.headers[kVersionHeader] = version();
  if (!target_.token.empty()) request.headers["authorization"] = "Bearer " + target_.token;
  HttpResponse response = http_.send(request);
  const int status = response.head.status;
  if (status < 300) {
    ++answers_;
    return response;
  }
  if (status >= 502 && status <= 504) throw NetworkError(refusal_message(response));
  throw HttpError(status, fmt::format("{}: {}", target_.name, refusal_message(response)));
}

void ApiClient::with_retries(const std::function<void()>& attempt) {
  std::chrono::steady_clock::time_point lost_at;
  Seconds pause(0);
  while (true) {
    const int64_t answers_before = answers_;
    try {
      return attempt();
    } catch (const NetworkError& error) {
      const bool newly_lost = pause == Seconds(0) || answers_ != answers_before;
      if (newly_lost) lost_at = std::chrono::steady_clock::now();
      const std::string message = fmt::format(
          "cannot reach {}{}: {}", target_.name,
          target_.url == target_.name || target_.is_local() ? "" : " at " + target_.url, error.what());
      if (!keep_trying(std::chrono::steady_clock::now() - lost_at)) throw NetworkError(message);
      // The first failure is often only a connection that the other side had closed.
      if (pause == Seconds(0.05)) progress_.note(split(message, '\n')[0] + "; trying again");
      pause = newly_lost ? Seconds(0.05) : std::min(2 * pause, Seconds(target_.is_router() ? 1 : 5));
      std::this_thread::sleep_for(pause);
    }
  }
}

Json ApiClient::call(const std::string& method, const std::string& path, const Json& body) {
  HttpRequest request{.method = method, .target = path};
  if (!body.is_null()) {
    request.body = dump_json(body);
    request.headers["content-type"] = "application/json";
  }
  if (request.body.size() > kMaxJsonBytes)
    throw HttpError(413, "a job's description or result may take 16 MiB");
  std::string answer;
  with_retries([&] { answer = send(request).body; });
  return parse_message(answer, "the answer of " + target_.name);
}

int64_t ApiClient::upload(const std::vector<LocalFile>& files) {
  if (files.empty()) return 0;
  Json hashes = Json::array();
  for (const LocalFile& local : files) hashes.push_back(local.file.sha256);
  const Json answer = call("POST", "/files/missing", {{"sha256", hashes}});
  auto missing = array_field(answer, "missing").get<std::set<std::string>>();

  std::vector<const LocalFile*> needed;
  int64_t total = 0, done = 0;
  for (const LocalFile& local : files) {
    if (missing.erase(local.file.sha256) == 0) continue;
    needed.push_back(&local);
    total += local.file.size;
  }
  if (needed.empty()) return 0;
  progress_.stage(fmt::format("Uploading {} file{}, {}", needed.size(), needed.size() == 1 ? "" : "s",
                              format_bytes(total)));
  for (const LocalFile* local : needed) {
    with_retries([&] {
      send({.method = "PUT",
            .target = "/files/" + local->file.sha256,
            .body_file = local->source,
            .on_sent = [&](int64_t sent) { progress_.advance(done + sent, total); }});
    });
    done += local->file.size;
  }
  return total;
}

void ApiClient::download(const std::string& sha256, const std::function<void(const ByteSource&)>& store) {
  with_retries([&] {
    store([&](const ByteSink& sink) { send({.target = "/files/" + sha256, .on_received = sink}); });
  });
}

Json ApiClient::read_events(const std::string& id, bool until_ended,
                            const std::function<void(const Json&)>& on_event) {
  int64_t seen = 0;
  Json record;
  with_retries([&] {
    EventStreamParser parser;
    const auto take = [&](const EventStreamParser::Event& event) {
      Json data = parse_message(event.data, "an event from " + target_.name);
      if (event.type == "end") {
        record = std::move(data);
      } else {
        ++seen;
        on_event(data);
      }
    };
    send({.target = fmt::format("/jobs/{}/events?after={}&follow={}", id, seen, until_ended),
          .on_received = [&](std::string_view piece) {
            ++answers_;
            parser.feed(piece, take);
          }});
    if (until_ended && record.is_null()) throw NetworkError("the job's events stopped early");
  });
  return record;
}

}  // namespace fusewright
