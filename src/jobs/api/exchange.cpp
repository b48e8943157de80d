#include "jobs/api/exchange.h"

#include <fcntl.h>
#include <unistd.h>

#include <charconv>

#include "base/text.h"
#include "base/version.h"
#include "jobs/fields.h"

namespace fusewright {
namespace {

constexpr Seconds kStallLimit{30};
constexpr Seconds kWholeJsonLimit{120};

}  // namespace

std::string Exchange::query_text(const std::string& key) const {
  return query.contains(key) ? query.at(key) : "";
}

int64_t Exchange::query_integer(const std::string& key, int64_t fallback) const {
  const std::string text = query_text(key);
  if (text.empty()) return fallback;
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < 0) {
    throw input_error("'{}' must be a whole number, 0 or more", key);
  }
  return value;
}

void Exchange::read_body(int64_t max_bytes, const ByteSink& sink) {
  const auto check_size = [&](uint64_t size) {
    if (size > max_bytes)
      throw HttpError(413, fmt::format("the body is over the limit of {} MiB", max_bytes >> 20));
  };
  check_size(head.content_length.value_or(0));
  if (to_lower(head.header("expect")) == "100-continue")
    stream_.write("HTTP/1.1 100 Continue\r\n\r\n", kStallLimit);
  uint64_t size = 0;
  for (std::string_view piece; !(piece = reader_.read_body(kStallLimit)).empty();) {
    check_size(size += piece.size());
    sink(piece);
  }
}

Json Exchange::read_json() {
  const auto start = std::chrono::steady_clock::now();
  std::string text;
  read_body(kMaxJsonBytes, [&](std::string_view piece) {
    if (std::chrono::steady_clock::now() - start > kWholeJsonLimit)
      throw HttpError(408, "the body took over 120 s");
    text += piece;
  });
  return parse_message(text, "the request");
}

std::string Exchange::begin_response(int status, HttpHeaders headers) {
  status_ = status;
  headers.merge(reply_headers);
  headers.insert({{kVersionHeader, std::string(version())},
                  {"cache-control", "no-store"},
                  {"x-content-type-options", "nosniff"},
                  {"connection", can_keep_alive() ? "keep-alive" : "close"}});
  if (status == 401) headers["www-authenticate"] = "Bearer";
  if (status == 429 || status == 503) headers["retry-after"] = "1";
  return fmt::format("HTTP/1.1 {} {}\r\n{}\r\n", status, http_reason(status), format_headers(headers));
}

void Exchange::reply(int status, const std::string& content_type, std::string_view body) {
  std::string text = begin_response(
      status, {{"content-type", content_type}, {"content-length", std::to_string(body.size())}});
  stream_.write(head.method == "HEAD" ? text : text.append(body), kStallLimit);
}

void Exchange::reply_json(const Json& object, int status) {
  Json body = {{"schema_version", 1}};
  body.update(object);
  reply(status, "application/json", dump_json(body) + "\n");
}

void Exchange::reply_file(const Path& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) throw HttpError(404, "that file is not stored here; it may have expired");
  const std::string size = std::to_string(::lseek(file.get(), 0, SEEK_END));
  stream_.write(begin_response(200, {{"content-type", "application/octet-stream"}, {"content-length", size}}),
                kStallLimit);
  read_blocks(file, [&](std::string_view block) { stream_.write(block, kStallLimit); });
}

void Exchange::begin_stream(const std::string& content_type) {
  // The last header asks nginx not to hold pieces back.
  stream_.write(begin_response(200, {{"content-type", content_type},
                                     {"transfer-encoding", "chunked"},
                                     {"x-accel-buffering", "no"}}),
                kStallLimit);
}

void Exchange::send_piece(std::string_view piece) {
  if (!piece.empty()) stream_.write(fmt::format("{:x}\r\n{}\r\n", piece.size(), piece), kStallLimit);
}

void Exchange::end_stream() { stream_.write("0\r\n\r\n", kStallLimit); }

int compare_releases(std::string_view a, std::string_view b) {
  const auto release = [](std::string_view text) {
    std::vector<int> numbers;
    for (const std::string& part : split(text, '.')) {
      std::from_chars(part.data(), part.data() + part.size(), numbers.emplace_back());
    }
    numbers.resize(2);
    return numbers;
  };
  return release(a) < release(b) ? -1 : release(a) == release(b) ? 0 : 1;
}

}  // namespace fusewright
