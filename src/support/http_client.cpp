#include "support/http_client.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

namespace fusewright {

Connector url_connector(const Url& url, const std::string& authorities, const Path& tunnel) {
  const bool secure = url.scheme == "https";
  if ((!secure && url.scheme != "http") || url.host.empty()) {
    throw input_error("{}://{} is not an http:// or https:// address", url.scheme, url.authority());
  }
  const std::optional<TlsContext> tls =
      secure ? std::optional(TlsContext::client(authorities)) : std::nullopt;
  const int port = url.port >= 0 ? url.port : secure ? 443 : 80;
  return [tls, host = url.host, port, tunnel] {
    constexpr Seconds kLimit{10};
    auto stream =
        std::make_unique<Stream>(tunnel.empty() ? connect_tcp(host, port, kLimit) : connect_unix(tunnel));
    if (tls) stream->connect_tls(*tls, host, kLimit);
    return stream;
  };
}

HttpResponse HttpClient::send(const HttpRequest& request) {
  if (!stream_ || stream_->peer_closed()) {
    stream_ = connector_();
    reader_ = std::make_unique<HttpReader>(*stream_, HttpReader::Kind::kResponses);
  }
  try {
    HttpResponse response = exchange(request);
    if (!response.head.keep_alive) stream_.reset();
    return response;
  } catch (...) {
    stream_.reset();
    throw;
  }
}

HttpHead HttpClient::read_head(const HttpRequest& request) {
  std::optional<HttpHead> head = reader_->read_head(request.silence_limit, request.silence_limit);
  if (!head) throw NetworkError("the connection was closed");
  return std::move(*head);
}

HttpHead HttpClient::send_file(const HttpRequest& request, const std::string& head_start) {
  const Descriptor file(::open(request.body_file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) throw input_error("cannot read {}: {}", request.body_file.string(), std::strerror(errno));
  const int64_t size = ::lseek(file.get(), 0, SEEK_END);
  // Asking first costs a round trip, and spares sending a large file that would be refused.
  const bool ask_first = size > (1 << 20);
  stream_->write(fmt::format("{}Content-Length: {}\r\n{}\r\n", head_start, size,
                             ask_first ? "Expect: 100-continue\r\n" : ""),
                 request.silence_limit);
  if (ask_first) {
    HttpHead answer = read_head(request);
    answer.keep_alive = false;
    if (answer.status != 100) return answer;
  }
  std::string block(1 << 18, '\0');
  for (int64_t sent = 0; sent < size;) {
    const ssize_t count =
        ::pread(file.get(), block.data(), std::min<int64_t>(block.size(), size - sent), sent);
    if (count <= 0) throw input_error("{} changed while it was being sent", request.body_file.string());
    try {
      stream_->write({block.data(), static_cast<size_t>(count)}, request.silence_limit);
    } catch (const NetworkError& error) {
      if (error.timed_out()) throw;
      break;  // The server may have said why it stopped reading.
    }
    sent += count;
    if (request.on_sent) request.on_sent(sent);
  }
  return read_head(request);
}

HttpResponse HttpClient::exchange(const HttpRequest& request) {
  const std::string head_start = fmt::format("{} {} HTTP/1.1\r\nHost: {}\r\n{}", request.method,
                                             request.target, host_, format_headers(request.headers));
  if (request.body_file.empty()) {
    stream_->write(
        fmt::format("{}Content-Length: {}\r\n\r\n{}", head_start, request.body.size(), request.body),
        request.silence_limit);
  }
  HttpResponse response{.head =
                            request.body_file.empty() ? read_head(request) : send_file(request, head_start)};
  while (response.head.status < 200) response.head = read_head(request);

  const bool streamed = request.on_received && response.head.status < 300;
  for (std::string_view piece; !(piece = reader_->read_body(request.silence_limit)).empty();) {
    if (streamed) {
      request.on_received(piece);
    } else if (response.body.append(piece).size() > kMaxBodyBytes) {
      throw environment_error("{} sent a response of more than 256 MiB", host_);
    }
  }
  return response;
}

void EventStreamParser::feed(std::string_view piece, const std::function<void(const Event&)>& on_event) {
  for (size_t end = piece.find('\n'); end != std::string_view::npos; end = piece.find('\n')) {
    std::string line = std::exchange(partial_line_, "").append(piece.substr(0, end));
    piece.remove_prefix(end + 1);
    if (line.ends_with('\r')) line.pop_back();
    if (line.empty()) {
      Event event = std::exchange(event_, {});
      if (event.data.empty()) continue;
      event.data.pop_back();
      on_event(event);
      continue;
    }
    const std::string field = line.substr(0, line.find(':'));
    std::string_view value = std::string_view(line).substr(std::min(line.size(), field.size() + 1));
    if (value.starts_with(' ')) value.remove_prefix(1);
    if (field == "event") event_.type = value;
    if (field == "id") event_.id = value;
    if (field == "data") event_.data.append(value).push_back('\n');
  }
  if (partial_line_.append(piece).size() + event_.data.size() > HttpClient::kMaxBodyBytes) {
    throw environment_error("the server sent an event of more than 256 MiB");
  }
}

}  // namespace fusewright
