#include "server/sessions.h"

#include "support/crypto.h"

namespace fusewright {

std::string SessionStore::issue(const std::string& token_id, const char* kind, int64_t seconds) {
  database_.run("DELETE FROM sessions WHERE expires_at < (SELECT now_ms())");
  std::string secret = random_hex(48);
  database_.run("INSERT INTO sessions VALUES ($1, $2, $3, now_ms() + $4)",
                {sha256(secret), token_id, kind, 1000 * seconds});
  return secret;
}

std::optional<std::string> SessionStore::admin_ticket() {
  const auto admins = database_.run(
      "SELECT id FROM tokens WHERE role = 'admin' AND revoked_at = 0 ORDER BY created_at LIMIT 1");
  if (admins.empty()) return std::nullopt;
  return issue(admins[0][0], "ticket", kTicketSeconds);
}

std::string SessionStore::open(const std::string& token_or_ticket) {
  const std::string hash = sha256(token_or_ticket);
  const auto spent = database_.run(
      "DELETE FROM sessions WHERE hash = $1 AND kind = 'ticket' AND expires_at > now_ms() RETURNING token",
      {hash});
  const auto tokens =
      database_.run("SELECT id, role FROM tokens WHERE (hash = $1 OR id = $2) AND revoked_at = 0",
                    {hash, spent.empty() ? "" : spent[0][0]});
  if (tokens.empty())
    throw HttpError(401, "the token is unknown or has been revoked, or the link has been used");
  if (parse_role(tokens[0][1]) == Role::kWorker) throw HttpError(403, "a worker's token cannot sign in");
  return issue(tokens[0][0], "session", kSessionSeconds);
}

std::optional<Caller> SessionStore::authenticate(const std::string& secret) {
  const auto rows = database_.run(
      "SELECT name, role FROM sessions JOIN tokens ON tokens.id = sessions.token"
      " WHERE sessions.hash = $1 AND kind = 'session' AND expires_at > now_ms() AND revoked_at = 0",
      {sha256(secret)});
  if (rows.empty()) return std::nullopt;
  return Caller{rows[0][0], parse_role(rows[0][1])};
}

void SessionStore::close(const std::string& secret) {
  database_.run("DELETE FROM sessions WHERE hash = $1", {sha256(secret)});
}

}  // namespace fusewright
