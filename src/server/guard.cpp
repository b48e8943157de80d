#include "server/guard.h"

#include <algorithm>

#include "base/text.h"
#include "support/crypto.h"
#include "support/url.h"

namespace fusewright {
namespace {

// SameSite counts a host's other ports as the same site, so the browser's own word is needed as well.
void check_cookie_use(const HttpHead& head, Access access) {
  const std::string site = head.header("sec-fetch-site");
  if ((head.method != "GET" && !head.headers.contains("origin")) ||
      (!site.empty() && site != "same-origin" && site != "none"))
    throw HttpError(403, "a session serves only this router's own pages");
  if (access == Access::kAdmin) throw HttpError(403, "this needs an admin's token itself, not a session");
}

}  // namespace

std::string bearer_token(const HttpHead& head) {
  const std::string credentials = head.header("authorization");
  if (!to_lower(credentials).starts_with("bearer ")) {
    throw HttpError(
        401, "a token is needed: set FUSEWRIGHT_TOKEN, or send the header 'Authorization: Bearer TOKEN'");
  }
  return std::string(trim(std::string_view(credentials).substr(7)));
}

std::string session_cookie_name(const HttpHead& head) {
  return fmt::format("fusewright_{}", std::max(parse_url("http://" + head.header("host")).port, 0));
}

std::string session_secret(const HttpHead& head) {
  const std::string prefix = session_cookie_name(head) + "=";
  for (const std::string& cookie : split(head.header("cookie"), ';')) {
    if (trim(cookie).starts_with(prefix)) return std::string(trim(cookie).substr(prefix.size()));
  }
  return "";
}

Guard::Guard(TokenStore& tokens, SessionStore& sessions, const std::vector<std::string>& host_names)
    : tokens_(tokens), sessions_(sessions), host_names_{"localhost"}, own_worker_token_(random_hex(48)) {
  for (const std::string& name : host_names)
    host_names_.push_back(to_lower(parse_url("http://" + name).host));
}

void Guard::check_site(const HttpHead& head) const {
  // A page can point a name of its own at this address, but cannot make a bare address its own.
  const std::string authority = to_lower(head.header("host"));
  const std::string host = parse_url("http://" + authority).host;
  if (!is_ip_address(host) && std::ranges::count(host_names_, host) == 0) {
    throw HttpError(
        403, fmt::format("this router does not answer to the name '{}'; start it with --allow-host", host));
  }
  const std::string origin = to_lower(head.header("origin"));
  if (head.headers.contains("origin") && origin != "http://" + authority &&
      origin != "https://" + authority) {
    throw HttpError(403, "requests from other sites' pages are refused");
  }
}

Caller Guard::identify(const HttpHead& head, Access access) const {
  const std::string session = head.headers.contains("authorization") ? "" : session_secret(head);
  if (!session.empty()) check_cookie_use(head, access);
  const std::string token = session.empty() ? bearer_token(head) : "";
  // Comparing hashes tells a stopwatch nothing. No stored token's name can hold a bracket.
  if (sha256(token) == sha256(own_worker_token_)) return {"(router)", Role::kWorker};
  std::optional<Caller> caller;
  try {
    caller = session.empty() ? tokens_.authenticate(token) : sessions_.authenticate(session);
  } catch (const Error&) {
    throw HttpError(503, "the job store is out of reach");  // Its address is not for strangers.
  }
  if (!caller)
    throw HttpError(401,
                    session.empty() ? "the token is unknown or has been revoked" : "the session has ended");
  return *caller;
}

void Guard::check(Exchange& exchange, Access access) const {
  check_site(exchange.head);
  if (access == Access::kPublic) return;
  exchange.caller = identify(exchange.head, access);
  const Role role = exchange.caller.role;
  const Role needed = access == Access::kAdmin    ? Role::kAdmin
                      : access == Access::kWorker ? Role::kWorker
                                                  : Role::kUser;
  if (access == Access::kAnyToken || role == needed || (role == Role::kAdmin && needed == Role::kUser))
    return;
  throw HttpError(403, fmt::format("this needs a token of the role {}, and this one's is {}",
                                   role_name(needed), role_name(role)));
}

}  // namespace fusewright
