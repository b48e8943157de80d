#include "jobs/api/api.h"

#include <sys/socket.h>

#include <algorithm>

#include "base/text.h"
#include "base/version.h"
#include "jobs/job.h"
#include "support/url.h"

namespace fusewright {
namespace {

constexpr Seconds kKeepAliveLimit{75};

bool path_fits(std::string_view path, std::string_view pattern, std::string& id) {
  const size_t open = pattern.find('{');
  if (open == std::string_view::npos) return path == pattern;
  const std::string_view before = pattern.substr(0, open), after = pattern.substr(pattern.find('}') + 1);
  if (path.size() <= before.size() + after.size() || !path.starts_with(before) || !path.ends_with(after))
    return false;
  id = path.substr(before.size(), path.size() - before.size() - after.size());
  return id.find('/') == std::string::npos;
}

const Route& find_route(const Api& api, Exchange& exchange) {
  const std::string& target = exchange.head.target;
  const std::string path = target.substr(0, target.find('?'));
  exchange.query = parse_query(target.substr(std::min(target.size(), path.size() + 1)));
  std::vector<std::string> methods;
  for (const Route& route : api.routes) {
    if (!path_fits(path, route.path, exchange.id)) continue;
    if (route.method == exchange.head.method) return route;
    methods.push_back(route.method);
  }
  if (methods.empty()) throw HttpError(404, "there is no such route; /api/v1/openapi.json lists them");
  throw HttpError(405, "this route takes " + join(methods, " or "));
}

void dispatch(const Api& api, Exchange& exchange, const std::function<void()>& on_trusted) {
  const std::string theirs = exchange.head.header(kVersionHeader);
  if (compare_releases(theirs, version()) > 0) {
    throw HttpError(409,
                    fmt::format("the router is Fusewright {}, older than this side's {}: upgrade the router",
                                version(), theirs));
  }
  const Route& route = find_route(api, exchange);
  api.guard(exchange, route.access);
  if (route.access != Access::kPublic) on_trusted();
  route.handle(exchange);
}

// Throws if the connection is past saving.
void refuse(Exchange& exchange, const std::exception& error) {
  if (exchange.status() != 0) throw NetworkError("the response was cut short");
  if (const auto* network = dynamic_cast<const NetworkError*>(&error)) {
    if (!network->timed_out()) throw *network;
    exchange.head.keep_alive = false;
    return refuse(exchange,
                  HttpError(408, "the request stalled: its head may take 10 s, and its body pause for 30 s"));
  }
  const Json described = error_result(error)["error"];
  const auto* http = dynamic_cast<const HttpError*>(&error);
  exchange.reply_json({{"error", described}}, http != nullptr                ? http->status()
                                              : described["kind"] == "input" ? 400
                                                                             : 500);
}

// Closing with unread bytes resets the connection, and the client would lose the refusal.
void linger(Stream& stream) {
  ::shutdown(stream.descriptor(), SHUT_WR);
  const auto deadline = std::chrono::steady_clock::now() + Seconds(2);
  char block[1 << 16];
  while (std::chrono::steady_clock::now() < deadline &&
         stream.read_some(block, sizeof block, Seconds(1)) > 0) {
  }
}

}  // namespace

void serve_connection(Stream& stream, const Api& api, const std::function<void()>& on_trusted) {
  HttpReader reader(stream, HttpReader::Kind::kRequests);
  try {
    for (bool first = true;; first = false) {
      Exchange exchange(stream, reader, {});
      try {
        std::optional<HttpHead> head =
            reader.read_head(first ? kRequestHeadLimit : kKeepAliveLimit, kRequestHeadLimit);
        if (!head) return;
        exchange.head = std::move(*head);
        dispatch(api, exchange, on_trusted);
      } catch (const std::exception& error) {
        // On an idle connection, a client would take a refusal for the answer to its next request.
        if (!first && exchange.head.method.empty() && dynamic_cast<const NetworkError*>(&error) != nullptr)
          return;
        refuse(exchange, error);
      }
      api.on_answered(exchange.status());
      if (!exchange.can_keep_alive()) return linger(stream);
    }
  } catch (const NetworkError&) {
    return;  // The client has gone, so there is nobody to tell.
  }
}

}  // namespace fusewright
