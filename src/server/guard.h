#pragma once

#include <string>
#include <vector>

#include "jobs/api/api.h"
#include "jobs/store/tokens.h"

namespace fusewright {

// Decides whether a request may reach its route: by Host, Origin, token and role.
class Guard {
 public:
  Guard(TokenStore& tokens, const std::vector<std::string>& host_names);

  // For the router's own worker. It is never written anywhere, and dies with the process.
  const std::string& own_worker_token() const { return own_worker_token_; }

  void check(Exchange& exchange, Access access) const;

 private:
  void check_site(const HttpHead& head) const;
  Caller identify(const HttpHead& head) const;

  TokenStore& tokens_;
  std::vector<std::string> host_names_;
  std::string own_worker_token_;
};

}  // namespace fusewright
