#include "jobs/store/tokens.h"

#include "jobs/job.h"
#include "support/crypto.h"

namespace fusewright {
namespace {

constexpr const char* kTokenColumns = "id, name, role, created_at, revoked_at";

Json token_records(const std::vector<SqlRow>& rows) {
  Json records = Json::array();
  for (const SqlRow& row : rows) {
    records.push_back({{"id", row[0]},
                       {"name", row[1]},
                       {"role", row[2]},
                       {"created_at", std::stoll(row[3])},
                       {"revoked_at", row[4] == "0" ? Json() : Json(std::stoll(row[4]))}});
  }
  return records;
}

std::string new_token() { return "fw_" + random_hex(48); }

Json insert_token(Sql& sql, const std::string& id, const std::string& name, Role role,
                  const std::string& token) {
  check_name(name, "token");
  return token_records(sql.run(
      fmt::format("INSERT INTO tokens (id, name, role, hash, created_at) VALUES ($1, $2, $3, $4, now_ms())"
                  " ON CONFLICT DO NOTHING RETURNING {}",
                  kTokenColumns),
      {id, name, role_name(role), sha256(token)}));
}

}  // namespace

Role parse_role(const std::string& name) {
  for (const Role role : {Role::kUser, Role::kWorker, Role::kAdmin}) {
    if (role_name(role) == name) return role;
  }
  throw input_error("a token's role is user, worker or admin");
}

std::string role_name(Role role) {
  return role == Role::kUser ? "user" : role == Role::kWorker ? "worker" : "admin";
}

Json TokenStore::create(const std::string& name, Role role) {
  const std::string token = new_token();
  Json record = insert_token(database_, random_hex(12), name, role, token).at(0);
  record["token"] = token;
  return record;
}

std::optional<std::string> TokenStore::create_first() {
  if (!database_.run("SELECT 1 FROM tokens WHERE role = 'admin' LIMIT 1").empty()) return std::nullopt;
  // The fixed id lets only one of several routers that start together make it.
  std::string token = new_token();
  if (insert_token(database_, "000000000000", "admin", Role::kAdmin, token).empty()) return std::nullopt;
  return token;
}

void TokenStore::adopt(const std::string& name, Role role, const std::string& token) {
  if (token.size() < 32) throw input_error("the {} token must have at least 32 random characters", name);
  insert_token(database_, random_hex(12), name, role, token);
  if (const std::optional<Caller> known = authenticate(token); known && known->role != role) {
    throw input_error("the {} token is already a token of the role {}; give each role its own", name,
                      role_name(known->role));
  }
}

Json TokenStore::list() {
  return token_records(
      database_.run(fmt::format("SELECT {} FROM tokens ORDER BY created_at", kTokenColumns)));
}

Json TokenStore::revoke(const std::string& id_or_name) {
  check_name(id_or_name, "token");
  const std::vector<SqlRow> rows =
      database_.run(fmt::format("UPDATE tokens SET revoked_at = now_ms() WHERE (id = $1 OR name = $1) AND "
                                "revoked_at = 0 RETURNING {}",
                                kTokenColumns),
                    {id_or_name});
  if (rows.empty()) throw HttpError(404, fmt::format("no live token has the id or name '{}'", id_or_name));
  return token_records(rows);
}

std::optional<Caller> TokenStore::authenticate(const std::string& token) {
  const std::vector<SqlRow> rows =
      database_.run("SELECT name, role FROM tokens WHERE hash = $1 AND revoked_at = 0", {sha256(token)});
  if (rows.empty()) return std::nullopt;
  return Caller{rows[0][0], parse_role(rows[0][1])};
}

}  // namespace fusewright
