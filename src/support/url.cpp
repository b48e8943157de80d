#include "support/url.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace fusewright {
namespace {

bool is_plain_word(std::string_view word, std::string_view punctuation) {
  return !word.starts_with('-') && std::ranges::all_of(word, [&](unsigned char c) {
    return std::isalnum(c) != 0 || punctuation.find(c) != std::string_view::npos;
  });
}

std::string percent_decode(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    unsigned char byte = text[i];
    if (byte == '%') {
      const char* digits = text.data() + i + 1;
      if (i + 2 >= text.size() || std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2 ||
          byte == 0) {
        throw input_error("'{}' has a bad percent escape", text);
      }
      i += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

// Removes and returns what follows the first `separator`.
std::string_view cut_after(std::string_view& text, char separator) {
  const size_t at = text.find(separator);
  if (at == std::string_view::npos) return {};
  const std::string_view rest = text.substr(at + 1);
  text = text.substr(0, at);
  return rest;
}

}  // namespace

std::string Url::authority() const {
  const std::string name = host.find(':') == std::string::npos ? host : "[" + host + "]";
  return port < 0 ? name : fmt::format("{}:{}", name, port);
}

std::map<std::string, std::string> parse_query(std::string_view text) {
  std::map<std::string, std::string> query;
  for (const std::string& pair : split(text, '&')) {
    std::string_view key = pair;
    const std::string_view value = cut_after(key, '=');
    if (!key.empty()) query[percent_decode(key)] = percent_decode(value);
  }
  return query;
}

Url parse_url(std::string_view text) {
  const auto invalid = [&](std::string_view why) {
    return input_error("'{}' is not a valid URL: {}", text, why);
  };
  std::string_view rest = trim(text);
  if (std::ranges::any_of(rest, [](unsigned char c) { return c <= ' ' || c == 0x7F; })) {
    throw invalid("it holds a space or a control character");
  }
  const size_t scheme_end = rest.find("://");
  if (scheme_end == std::string_view::npos) throw invalid("it must start with a scheme, such as https://");
  Url url{.scheme = to_lower(rest.substr(0, scheme_end))};
  rest.remove_prefix(scheme_end + 3);
  url.query = parse_query(cut_after(rest, '?'));
  url.path = "/" + std::string(cut_after(rest, '/'));
  while (url.path.ends_with('/')) url.path.pop_back();

  if (const size_t at = rest.rfind('@'); at != std::string_view::npos) {
    url.user = rest.substr(0, at);
    rest.remove_prefix(at + 1);
  }
  if (const size_t colon = rest.rfind(':'); colon != std::string_view::npos && !rest.ends_with(']')) {
    const char* end = rest.data() + rest.size();
    const auto parsed = std::from_chars(rest.data() + colon + 1, end, url.port);
    if (parsed.ec != std::errc() || parsed.ptr != end || url.port < 0 || url.port > 65535) {
      throw invalid("its port must be a number up to 65535");
    }
    rest = rest.substr(0, colon);
  }
  const bool bracketed = rest.starts_with('[') && rest.ends_with(']');
  url.host = bracketed ? rest.substr(1, rest.size() - 2) : rest;
  if (!is_plain_word(url.user, "._-@") || !is_plain_word(url.host, bracketed ? ":." : "._-")) {
    throw invalid("its user and host may hold only letters, digits, dots, dashes and underscores");
  }
  return url;
}

bool is_ip_address(const std::string& host) {
  in6_addr address{};
  return ::inet_pton(AF_INET, host.c_str(), &address) == 1 ||
         ::inet_pton(AF_INET6, host.c_str(), &address) == 1;
}

bool is_loopback(const std::string& host) {
  return to_lower(host) == "localhost" || host == "::1" || (host.starts_with("127.") && is_ip_address(host));
}

}  // namespace fusewright
