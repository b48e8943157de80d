#include "support/http_reader.h"

#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>

#include <limits>
#include <variant>

#include "base/text.h"

namespace fusewright {
namespace {

namespace http = boost::beast::http;
using RequestParser = http::request_parser<http::buffer_body>;
using ResponseParser = http::response_parser<http::buffer_body>;

constexpr size_t kPieceBytes = 64 << 10;

template <class Text>
std::string copy_of(const Text& text) {
  return {text.data(), text.size()};
}

template <class Parser>
HttpHead head_of(const Parser& parser) {
  HttpHead head{.keep_alive = parser.keep_alive()};
  if constexpr (std::is_same_v<Parser, RequestParser>) {
    head.method = copy_of(parser.get().method_string());
    head.target = copy_of(parser.get().target());
  } else {
    head.status = parser.get().result_int();
  }
  for (const auto& field : parser.get()) {
    std::string& value = head.headers[to_lower(copy_of(field.name_string()))];
    value += (value.empty() ? "" : ", ") + copy_of(field.value());
  }
  if (parser.content_length()) head.content_length = *parser.content_length();
  // A proxy in front might see another end of the body than we do.
  if (head.headers.contains("transfer-encoding") &&
      (!parser.chunked() || head.headers.contains("content-length"))) {
    throw HttpError(400, "malformed HTTP: send either Content-Length or Transfer-Encoding: chunked");
  }
  return head;
}

}  // namespace

struct HttpReader::Parser {
  std::variant<RequestParser, ResponseParser> current;

  template <class Action>
  auto with(Action action) {
    return std::visit(action, current);
  }
};

std::string HttpHead::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpReader::HttpReader(Stream& stream, Kind kind)
    : stream_(stream), kind_(kind), parser_(std::make_unique<Parser>()) {}

HttpReader::~HttpReader() = default;

bool HttpReader::receive(Seconds limit) {
  received_.erase(0, std::exchange(parsed_, 0));
  if (received_.size() > kMaxHeadBytes) throw HttpError(431, "the HTTP header is larger than 16 KiB");
  char block[kPieceBytes];
  const size_t count = stream_.read_some(block, sizeof block, limit);
  received_.append(block, count);
  return count > 0;
}

// False when it needs more bytes.
bool HttpReader::parse_received() {
  if (parsed_ == received_.size()) return false;
  boost::beast::error_code error;
  const boost::asio::const_buffer unparsed(received_.data() + parsed_, received_.size() - parsed_);
  parsed_ += parser_->with([&](auto& parser) { return parser.put(unparsed, error); });
  if (error == http::error::need_more) return false;
  if (error == http::error::header_limit) throw HttpError(431, "the HTTP header is larger than 16 KiB");
  if (error && error != http::error::need_buffer) throw HttpError(400, "malformed HTTP: " + error.message());
  return true;
}

std::optional<HttpHead> HttpReader::read_head(Seconds idle, Seconds limit) {
  if (kind_ == Kind::kRequests) {
    parser_->current.emplace<RequestParser>();
  } else {
    parser_->current.emplace<ResponseParser>();
  }
  parser_->with([](auto& parser) {
    parser.header_limit(kMaxHeadBytes);
    parser.body_limit(std::numeric_limits<uint64_t>::max());
  });
  if (parsed_ == received_.size() && !receive(idle)) return std::nullopt;

  const auto start = std::chrono::steady_clock::now();
  size_t head_bytes = received_.size() - parsed_;
  while (!parser_->with([](auto& parser) { return parser.is_header_done(); })) {
    if (parse_received()) continue;
    // The parser's own limit starts afresh with each read.
    if (head_bytes > kMaxHeadBytes) throw HttpError(431, "the HTTP header is larger than 16 KiB");
    const size_t unparsed = received_.size() - parsed_;
    if (!receive(limit - (std::chrono::steady_clock::now() - start)))
      throw NetworkError("the connection was closed");
    head_bytes += received_.size() - unparsed;
  }
  return parser_->with([](auto& parser) { return head_of(parser); });
}

bool HttpReader::body_is_read() const {
  return parser_->with([](auto& parser) { return parser.is_done(); });
}

std::string_view HttpReader::read_body(Seconds limit) {
  while (!body_is_read()) {
    piece_.resize(kPieceBytes);
    auto& room = *parser_->with([](auto& parser) { return &parser.get().body(); });
    room.data = piece_.data();
    room.size = piece_.size();
    const bool advanced = parse_received();
    if (room.size < piece_.size()) return {piece_.data(), piece_.size() - room.size};
    if (advanced || receive(limit)) continue;
    boost::beast::error_code error;
    parser_->with([&](auto& parser) { parser.put_eof(error); });
    if (error) throw NetworkError("the connection was closed in the middle of a message");
  }
  return {};
}

std::string_view http_reason(int status) {
  const auto reason = http::obsolete_reason(http::int_to_status(status));
  return {reason.data(), reason.size()};
}

std::string format_headers(const HttpHeaders& headers) {
  std::string text;
  for (const auto& [name, value] : headers) {
    if (value.find_first_of(std::string_view("\r\n\0", 3)) != std::string::npos) {
      throw input_error("the value of the {} header holds a line break", name);
    }
    text += name + ": " + value + "\r\n";
  }
  return text;
}

}  // namespace fusewright
