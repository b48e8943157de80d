#include "jobs/store/tokens.h"

#include "commands/fleet/groups.h"
#include "commands/fleet/options.h"
#include "jobs/client/api_client.h"
#include "jobs/fields.h"
#include "support/table.h"

namespace fusewright {
namespace {

// With --data-dir or --database the store is opened directly, which is the way back in without an admin's
// token.
Json ask_token_store(const Arguments& arguments, Progress& progress,
                     const std::function<Json(TokenStore&)>& directly,
                     const std::function<Json(ApiClient&)>& by_api) {
  if (!arguments.has("data-dir") && !arguments.has("database")) {
    ApiClient client(find_router(optional_text(arguments, "target")), progress);
    return by_api(client);
  }
  const Path folder = router_folder(arguments);
  if (!arguments.has("database") && !std::filesystem::exists(folder / "jobs.sqlite")) {
    throw input_error("{} holds no job store; name the folder that `serve` uses", folder.string());
  }
  const std::unique_ptr<Database> database =
      open_database(optional_text(arguments, "database").value_or(""), folder);
  TokenStore store(*database);
  Json report = {{"schema_version", 1}};
  report.update(directly(store));
  return report;
}

Report token_table(const Json& answer) {
  Table table;
  table.add({"ID", "NAME", "ROLE", "CREATED", "REVOKED"});
  for (const Json& token : array_field(answer, "tokens")) {
    const Json& revoked = token.at("revoked_at");
    table.add({token.at("id"), token.at("name"), token.at("role"), format_age(token.at("created_at")),
               revoked.is_null() ? "-" : format_age(revoked)});
  }
  return {answer, table.render()};
}

Report create_token(const Arguments& arguments, Progress& progress) {
  const std::string name = arguments.text("name"), role = arguments.text("role");
  const Json token = ask_token_store(
      arguments, progress, [&](TokenStore& store) { return store.create(name, parse_role(role)); },
      [&](ApiClient& client) { return client.call("POST", "/tokens", {{"name", name}, {"role", role}}); });
  progress.note(fmt::format("The {} token of {}, shown only now:", role, name));
  return {token, field<std::string>(token, "token") + "\n"};
}

Report list_tokens(const Arguments& arguments, Progress& progress) {
  return token_table(ask_token_store(
      arguments, progress, [](TokenStore& store) { return Json{{"tokens", store.list()}}; },
      [](ApiClient& client) { return client.call("GET", "/tokens"); }));
}

Report revoke_token(const Arguments& arguments, Progress& progress) {
  const std::string id = arguments.text("id");
  check_name(id, "token");
  return token_table(ask_token_store(
      arguments, progress, [&](TokenStore& store) { return Json{{"tokens", store.revoke(id)}}; },
      [&](ApiClient& client) { return client.call("DELETE", "/tokens/" + id); }));
}

std::vector<Option> with_store_options(std::vector<Option> options) {
  options.insert(options.end(), {target_option(), database_option(), router_folder_option()});
  return options;
}

}  // namespace

std::vector<Command> token_commands() {
  return {
      {.name = "tokens create",
       .summary = "Make a token for a router",
       .example = "fusewright tokens create gpu-rack --role worker",
       .options = with_store_options(
           {required_word("name", "NAME", "Whose it is; jobs and workspaces belong to this name"),
            {.name = "role",
             .kind = OptionKind::kChoice,
             .help = "What it may do",
             .default_value = "user",
             .choices = {"user", "worker", "admin"}}}),
       .run = create_token},
      {.name = "tokens list",
       .summary = "List a router's tokens",
       .example = "fusewright tokens list",
       .options = with_store_options({}),
       .run = list_tokens},
      {.name = "tokens revoke",
       .summary = "Make a token useless from now on",
       .example = "fusewright tokens revoke gpu-rack",
       .options = with_store_options({required_word("id", "ID|NAME", "One token, or all of a name")}),
       .run = revoke_token},
  };
}

}  // namespace fusewright
