#pragma once

#include <functional>
#include <memory>
#include <string>

#include "support/http_reader.h"
#include "support/url.h"

namespace fusewright {

struct HttpRequest {
  std::string method = "GET";
  std::string target;
  HttpHeaders headers;
  std::string body;
  Path body_file;  // Streamed in place of `body`.
  std::function<void(int64_t bytes_so_far)> on_sent;
  // Takes a successful response's body piece by piece, in place of HttpResponse::body.
  std::function<void(std::string_view)> on_received;
  Seconds silence_limit{60};
};

struct HttpResponse {
  HttpHead head;
  std::string body;
};

using Connector = std::function<std::unique_ptr<Stream>()>;

// Connects to an http or https URL; through the Unix socket `tunnel` if that is not empty.
Connector url_connector(const Url& url, const std::string& authorities = "", const Path& tunnel = {});

// One connection, kept open between requests and opened again when it has closed. For one thread at a time.
// It follows no redirect, so a credential goes only where it was meant to.
class HttpClient {
 public:
  static constexpr size_t kMaxBodyBytes = size_t{256} << 20;

  HttpClient(std::string host, Connector connector)
      : host_(std::move(host)), connector_(std::move(connector)) {}

  // Throws a NetworkError if no whole response arrives. Any status is a response.
  HttpResponse send(const HttpRequest& request);

 private:
  HttpResponse exchange(const HttpRequest& request);
  HttpHead read_head(const HttpRequest& request);
  HttpHead send_file(const HttpRequest& request, const std::string& head_start);

  std::string host_;
  Connector connector_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<HttpReader> reader_;
};

// Splits the pieces of a text/event-stream body into its events.
class EventStreamParser {
 public:
  struct Event {
    std::string type, id, data;
  };

  void feed(std::string_view piece, const std::function<void(const Event&)>& on_event);

 private:
  std::string partial_line_;
  Event event_;
};

}  // namespace fusewright
