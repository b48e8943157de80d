#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "support/stream.h"

namespace fusewright {

using HttpHeaders = std::map<std::string, std::string>;

// A failure that has an HTTP status: one to send, or one that was received.
class HttpError : public Error {
 public:
  HttpError(int status, const std::string& message)
      : Error(status < 500 ? Fault::kInput : Fault::kEnvironment, message), status_(status) {}
  int status() const { return status_; }

 private:
  int status_;
};

struct HttpHead {
  std::string method, target;  // Of a request.
  int status = 0;              // Of a response.
  HttpHeaders headers;         // Names are in lower case; repeated fields are joined by commas.
  std::optional<uint64_t> content_length;
  bool keep_alive = false;

  std::string header(const std::string& name) const;  // Empty if absent.
};

// Reads HTTP/1.1 messages, one after another, from a stream. Malformed ones throw an HttpError.
class HttpReader {
 public:
  static constexpr size_t kMaxHeadBytes = 16 << 10;
  enum class Kind { kRequests, kResponses };

  HttpReader(Stream& stream, Kind kind);
  ~HttpReader();

  // Waits `idle` for the first byte, then `limit` for the whole head. Nothing if the stream ends first.
  std::optional<HttpHead> read_head(Seconds idle, Seconds limit);

  // The next piece of the body, valid until the next call. Empty at its end.
  std::string_view read_body(Seconds limit);
  bool body_is_read() const;

 private:
  struct Parser;
  bool receive(Seconds limit);
  bool parse_received();

  Stream& stream_;
  Kind kind_;
  std::unique_ptr<Parser> parser_;
  std::string received_, piece_;
  size_t parsed_ = 0;
};

std::string_view http_reason(int status);

// "Name: value\r\n" for each. Refuses a value that would start another line.
std::string format_headers(const HttpHeaders& headers);

}  // namespace fusewright
