#include "server/web_app.h"

#include <map>

#include "base/checksum.h"
#include "base/embedded.h"
#include "base/json.h"
#include "base/text.h"
#include "base/version.h"
#include "server/guard.h"

namespace fusewright {

std::span<const EmbeddedFile> web_files();
std::span<const EmbeddedFile> web_library_files();

namespace {

// Trusted Types make the browser itself refuse to take any string for markup.
constexpr const char* kContentPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

// Changes whenever one of the app's files does.
std::string build_of_app() {
  std::string sums;
  for (const auto files : {web_files(), web_library_files()}) {
    for (const EmbeddedFile& file : files) sums += checksum(file.contents);
  }
  return checksum(sums);
}

// The app's files lie under /app/BUILD/, so a browser may keep them without asking again. A page that was
// opened before an upgrade still gets what it asks for.
void add_static_route(Api& api, const std::string& path, const EmbeddedFile& file) {
  static const std::map<std::string, std::string> kTypes = {{".html", "text/html; charset=utf-8"},
                                                            {".js", "text/javascript; charset=utf-8"},
                                                            {".css", "text/css; charset=utf-8"},
                                                            {".json", "application/json"},
                                                            {".svg", "image/svg+xml"}};
  static const std::string kBuild = build_of_app();
  const std::string type = kTypes.at(Path(file.name).extension());
  const std::string contents = replace_all(std::string(file.contents), "\"/app/", "\"/app/" + kBuild + "/");
  api.routes.push_back({"GET", path, Access::kPublic,
                        [contents, type, is_page = type.starts_with("text/html")](Exchange& exchange) {
                          const bool is_lasting = !is_page && exchange.id == kBuild;
                          exchange.reply_headers = {
                              {"content-security-policy", kContentPolicy},
                              {"cross-origin-opener-policy", "same-origin"},
                              {"referrer-policy", "same-origin"},
                              {"cache-control", is_lasting ? "max-age=31536000, immutable" : "no-cache"}};
                          exchange.reply(200, type, contents);
                        }});
}

void set_cookie(Exchange& exchange, const std::string& secret, int64_t seconds) {
  // The origin is the one sign of HTTPS that also holds behind a proxy.
  exchange.reply_headers["set-cookie"] = fmt::format(
      "{}={}; Path=/api; Max-Age={}; HttpOnly; SameSite=Strict{}", session_cookie_name(exchange.head), secret,
      seconds, exchange.head.header("origin").starts_with("https:") ? "; Secure" : "");
}

}  // namespace

void add_web_app_routes(Api& api, SessionStore& sessions, const std::optional<std::string>& language_model) {
  for (const EmbeddedFile& file : web_library_files())
    add_static_route(api, fmt::format("/app/{{build}}/libraries/{}", file.name), file);
  for (const EmbeddedFile& file : web_files())
    add_static_route(api, fmt::format("/app/{{build}}/{}", file.name), file);
  const EmbeddedFile page{"index.html", embedded_contents(web_files(), "index.html")};
  for (const char* path : {"/", "/new/{step}", "/jobs", "/jobs/{id}", "/workers", "/engines", "/engines/{id}",
                           "/profiles", "/profiles/{id}"})
    add_static_route(api, path, page);

  const auto session_json = [language_model](const Caller& caller) -> Json {
    return {{"name", caller.name},
            {"role", role_name(caller.role)},
            {"version", version()},
            {"language_model", language_model ? Json(*language_model) : Json()}};
  };
  api.routes.push_back(
      {"POST", "/api/v1/session", Access::kPublic, [&sessions, session_json](Exchange& exchange) {
         const std::string secret = sessions.open(bearer_token(exchange.head));
         set_cookie(exchange, secret, SessionStore::kSessionSeconds);
         exchange.reply_json(session_json(sessions.authenticate(secret).value()), 201);
       }});
  api.routes.push_back({"GET", "/api/v1/session", Access::kUser, [session_json](Exchange& exchange) {
                          exchange.reply_json(session_json(exchange.caller));
                        }});
  api.routes.push_back({"DELETE", "/api/v1/session", Access::kUser, [&](Exchange& exchange) {
                          sessions.close(session_secret(exchange.head));
                          set_cookie(exchange, "", 0);
                          exchange.reply_json(Json::object());
                        }});
}

}  // namespace fusewright
