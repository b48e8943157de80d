#pragma once

#include <map>
#include <string>
#include <string_view>

namespace fusewright {

// scheme://user@host:port/path?key=value
struct Url {
  std::string scheme;
  std::string user;
  std::string host;  // An IPv6 address is held without its brackets.
  int port = -1;     // -1 if none was given.
  std::string path;  // Still percent-encoded, with no slash at its end.
  std::map<std::string, std::string> query;

  std::string authority() const;  // "host:port", as in a Host header.
};

// Throws an input error. A user or host can hold no space or quote, and cannot start with a dash.
Url parse_url(std::string_view text);

std::map<std::string, std::string> parse_query(std::string_view text);

bool is_ip_address(const std::string& host);
bool is_loopback(const std::string& host);

}  // namespace fusewright
