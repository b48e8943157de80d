#pragma once

#include <string>
#include <vector>

#include "jobs/api/api.h"
#include "server/sessions.h"

namespace fusewright {

std::string bearer_token(const HttpHead& head);  // Throws an HttpError 401 if there is none.

// Browsers share cookies between a host's ports, so the name holds the port.
std::string session_cookie_name(const HttpHead& head);
std::string session_secret(const HttpHead& head);  // Empty if there is none.

// Decides whether a request may reach its route: by Host, Origin, token or session, and role.
class Guard {
 public:
  Guard(TokenStore& tokens, SessionStore& sessions, const std::vector<std::string>& host_names);

  // For the router's own worker. It is never written anywhere, and dies with the process.
  const std::string& own_worker_token() const { return own_worker_token_; }

  void check(Exchange& exchange, Access access) const;

 private:
  void check_site(const HttpHead& head) const;
  Caller identify(const HttpHead& head, Access access) const;

  TokenStore& tokens_;
  SessionStore& sessions_;
  std::vector<std::string> host_names_;
  std::string own_worker_token_;
};

}  // namespace fusewright
