#pragma once

#include <optional>
#include <string>

#include "jobs/api/exchange.h"
#include "jobs/store/database.h"

namespace fusewright {

Role parse_role(const std::string& name);
std::string role_name(Role role);

// Only a token's SHA-256 is kept. A slow hash would add nothing, since a token is 192 random bits.
// Jobs and workspaces belong to a token's name, so a new token of the same name replaces a lost one.
class TokenStore {
 public:
  explicit TokenStore(Database& database) : database_(database) {}

  Json create(const std::string& name, Role role);  // The only time that the "token" itself is seen.
  std::optional<std::string> create_first();        // An admin's, if there never was one.

  // Takes in a token that a deployment made. One that was revoked stays revoked.
  void adopt(const std::string& name, Role role, const std::string& token);

  Json list();
  Json revoke(const std::string& id_or_name);
  std::optional<Caller> authenticate(const std::string& token);

 private:
  Database& database_;
};

}  // namespace fusewright
