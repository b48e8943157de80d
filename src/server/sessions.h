#pragma once

#include <optional>
#include <string>

#include "jobs/store/tokens.h"

namespace fusewright {

// A browser holds a session's secret rather than a token. A ticket opens one session, and is what a sign-in
// link holds. Both are stored as SHA-256, and end when their token is revoked.
class SessionStore {
 public:
  static constexpr int64_t kSessionSeconds = 30 * 86'400, kTicketSeconds = 86'400;

  explicit SessionStore(Database& database) : database_(database) {}

  std::optional<std::string> admin_ticket();  // Nothing if no admin token is left.

  // The new session's secret. Throws an HttpError unless this is a ticket, or a user's or an admin's token.
  std::string open(const std::string& token_or_ticket);
  std::optional<Caller> authenticate(const std::string& secret);
  void close(const std::string& secret);

 private:
  std::string issue(const std::string& token_id, const char* kind, int64_t seconds);

  Database& database_;
};

}  // namespace fusewright
