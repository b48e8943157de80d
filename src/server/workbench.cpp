#include <algorithm>
#include <semaphore>

#include "assist/tools/command_tools.h"
#include "base/text.h"
#include "jobs/fields.h"
#include "pipeline/definition/bundle.h"
#include "server/web_app.h"
#include "support/process.h"
#include "support/settings.h"

namespace fusewright {
namespace {

// Bounds how many requests do one kind of slow work at once. The others are told to try again.
class Turns {
 public:
  explicit Turns(int count) : free_(count) {}

  template <class Work>
  Json take(const char* what, const Work& work) {
    if (!free_.try_acquire())
      throw HttpError(429, fmt::format("the router is busy {}; try again soon", what));
    const auto give_back = [](std::counting_semaphore<>* free) { free->release(); };
    const std::unique_ptr<std::counting_semaphore<>, decltype(give_back)> turn(&free_);
    return work();
  }

 private:
  std::counting_semaphore<> free_;
};

Json report_from(const std::vector<Command>& table, const std::string& name, const Json& options) {
  const Command& command = command_named(table, name);
  Progress silent;
  return command.run(resolve_arguments(command, options), silent).data;
}

void add_definition_routes(Api& api) {
  api.routes.push_back({"POST", "/api/v1/definitions/check", Access::kUser, [](Exchange& exchange) {
                          std::vector<FieldFault> faults;
                          const Definition definition = check_definition(exchange.read_json(), faults);
                          Json reply = {{"faults", Json::array()}};
                          for (const FieldFault& fault : faults)
                            reply["faults"].push_back({{"field", fault.field}, {"message", fault.message}});
                          if (faults.empty()) {
                            for (const Scenario& scenario : definition.scenarios)
                              reply["scenarios"].push_back(scenario.name);
                            reply["files"] = companion_files(definition);
                          }
                          exchange.reply_json(reply);
                        }});
  api.routes.push_back({"POST", "/api/v1/definitions/bundle", Access::kUser, [](Exchange& exchange) {
                          const Json request = exchange.read_json();
                          const Json& document = object_field(request, "definition");
                          exchange.reply(200, "application/zip",
                                         bundle_zip(definition_from(document, "definition"), document,
                                                    field<std::string>(request, "kernel")));
                        }});
}

void add_corpus_routes(Api& api, const std::vector<Command>& table) {
  api.routes.push_back({"GET", "/api/v1/corpora", Access::kUser, [&](Exchange& exchange) {
                          exchange.reply_json(report_from(table, "corpus list", Json::object()));
                        }});
  api.routes.push_back({"POST", "/api/v1/corpora/search", Access::kUser, [&](Exchange& exchange) {
                          const Json request = exchange.read_json();
                          exchange.reply_json(report_from(table, "corpus search",
                                                          {{"query", field<std::string>(request, "query")},
                                                           {"corpus", array_field(request, "corpora")},
                                                           {"limit", field<int64_t>(request, "limit", 5)},
                                                           {"full", true}}));
                        }});
  api.routes.push_back({"POST", "/api/v1/corpora/{name}/download", Access::kUser,
                        [&table, turns = std::make_shared<Turns>(1)](Exchange& exchange) {
                          if (exchange.caller.role != Role::kAdmin)
                            throw HttpError(403, "only an admin may download a corpus");
                          exchange.reply_json(turns->take("downloading a corpus", [&] {
                            return report_from(table, "corpus download", {{"name", exchange.id}});
                          }));
                        }});
}

// In a process of its own, so that no upload can take the router's memory or bring it down. The report names
// each file by its hash.
Json report_on_uploads(std::vector<std::string> words, const std::vector<std::string>& hashes,
                       const FileStore& files) {
  words.insert(words.begin(), own_executable());
  words.emplace_back("--json");
  for (const std::string& hash : hashes) {
    words.push_back(files.path_of(hash));
    if (!files.use(hash)) throw HttpError(404, "that file is not stored here; it may have expired");
  }
  ProcessResult result = run_process({.command = words}, Seconds(120));
  if (result.timed_out) throw input_error("reading that took over 120 s; use the command line");
  for (const std::string& hash : hashes)
    result.output = replace_all(result.output, files.path_of(hash).string(), hash);
  const size_t start = result.output.starts_with("{\n") ? 0 : result.output.find("\n{\n");
  if (start == std::string::npos) throw environment_error("the file's reader {}", result.status.describe());
  Json report = parse_json(std::string_view(result.output).substr(start), "the reader's report");
  if (report.contains("error")) throw input_error("{}", field<std::string>(report["error"], "message"));
  return report;
}

void add_report_routes(Api& api, const FileStore& files) {
  const auto reply = [&files, turns = std::make_shared<Turns>(4)](Exchange& exchange,
                                                                  const std::vector<std::string>& words,
                                                                  const std::vector<std::string>& hashes) {
    exchange.reply_json(
        turns->take("reading uploads", [&] { return report_on_uploads(words, hashes, files); }));
  };
  api.routes.push_back({"GET", "/api/v1/files/{sha256}/profile", Access::kUser, [reply](Exchange& exchange) {
                          reply(exchange, {"profile", "analyze"}, {exchange.id});
                        }});
  api.routes.push_back(
      {"GET", "/api/v1/files/{sha256}/verification", Access::kUser, [reply](Exchange& exchange) {
         std::vector<std::string> words = {"verify"};
         if (const std::string gate = exchange.query_text("max_mape"); !gate.empty())
           words.push_back("--max-mape=" + gate);
         reply(exchange, words, split(exchange.id + "," + exchange.query_text("engines"), ','));
       }});
}

}  // namespace

void add_workbench_routes(Api& api, const FileStore& files, const std::vector<Command>& table) {
  add_definition_routes(api);
  add_corpus_routes(api, table);
  add_report_routes(api, files);
}

}  // namespace fusewright
