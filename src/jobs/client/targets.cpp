#include "jobs/client/targets.h"

#include <algorithm>

#include "base/text.h"
#include "jobs/fields.h"
#include "jobs/file_io.h"
#include "support/settings.h"
#include "support/url.h"

namespace fusewright {
namespace {

Path book_file() { return config_folder() / "targets.json"; }

TargetBook book_from_json(const Json& json) {
  if (const auto version = field<int64_t>(json, "schema_version"); version != 1) {
    throw input_error("it has format version {}: upgrade Fusewright", version);
  }
  TargetBook book{.default_target = field<std::string>(json, "default", kLocalTarget)};
  for (const auto& [name, entry] : object_field(json, "targets").items()) {
    book.targets[name] = {.name = name,
                          .url = target_url(field<std::string>(entry, "url")),
                          .token = field<std::string>(entry, "token", ""),
                          .authorities = field<std::string>(entry, "authorities", ""),
                          .python = field<std::string>(entry, "python", ""),
                          .hardware = workers_from_json(array_field(entry, "hardware"))};
  }
  for (const auto& [name, entry] : object_field(json, "workspaces").items()) {
    book.workspaces[name] = {
        field<std::string>(entry, "target"), Needs::from_json(object_field(entry, "needs")),
        field<std::string>(entry, "worker", ""), field<std::string>(entry, "folder", "")};
  }
  return book;
}

Json book_to_json(const TargetBook& book) {
  Json targets = Json::object(), workspaces = Json::object();
  for (const auto& [name, target] : book.targets) {
    Json hardware = Json::array();
    for (const WorkerInfo& worker : target.hardware) hardware.push_back(worker.to_json());
    targets[name] = {{"url", target.url},
                     {"token", target.token},
                     {"authorities", target.authorities},
                     {"python", target.python},
                     {"hardware", hardware}};
  }
  for (const auto& [name, space] : book.workspaces) {
    workspaces[name] = {{"target", space.target},
                        {"needs", space.needs.to_json()},
                        {"worker", space.worker},
                        {"folder", space.folder}};
  }
  return {{"schema_version", 1},
          {"default", book.default_target},
          {"targets", targets},
          {"workspaces", workspaces}};
}

JobTarget stored_target(const TargetBook& book, const std::string& name) {
  if (name == kLocalTarget) return {};
  if (book.targets.contains(name)) return book.targets.at(name);
  if (name.find("://") == std::string::npos) {
    throw input_error("there is no target '{}'; there are: local{}. Add one with `fusewright targets add`.",
                      name, join(book.targets, "", [](const auto& entry) { return ", " + entry.first; }));
  }
  const std::string url = target_url(name);
  const auto same =
      std::ranges::find_if(book.targets, [&](const auto& entry) { return entry.second.url == url; });
  return same != book.targets.end() ? same->second : JobTarget{.name = url, .url = url};
}

}  // namespace

std::string target_url(const std::string& text) {
  const Url url = parse_url(text);
  const bool is_router = url.scheme == "http" || url.scheme == "https";
  if (!is_router && url.scheme != "ssh" && url.scheme != "slurm") {
    throw input_error("a target's URL starts with ssh://, slurm://, https:// or http://, not {}://",
                      url.scheme);
  }
  if (url.host.empty() && url.scheme != "slurm") throw input_error("{} names no host", text);
  if ((url.scheme != "slurm" && !url.query.empty()) || (url.scheme == "ssh" && !url.path.empty()) ||
      (is_router && !url.user.empty())) {
    throw input_error(
        "{} has a part that means nothing here; write ssh://[USER@]HOST[:PORT] or https://HOST[:PORT][/PATH]",
        text);
  }
  const size_t query = text.find('?');
  return fmt::format("{}://{}{}{}{}{}", url.scheme, url.user, url.user.empty() ? "" : "@", url.authority(),
                     url.path, query == std::string::npos ? "" : trim(std::string_view(text).substr(query)));
}

TargetBook TargetBook::load() {
  std::error_code unreachable;
  if (!std::filesystem::exists(book_file(), unreachable)) return {};
  const std::string text = read_file(book_file());
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw input_error("{} is saved as UTF-16; save it as UTF-8", book_file().string());
  }
  const Json json = parse_json(text, book_file().string());
  try {
    return book_from_json(json);
  } catch (const Error& error) {
    throw input_error("{}: {}", book_file().string(), error.what());
  }
}

void TargetBook::update(const std::function<void(TargetBook&)>& change) {
  create_private_folder(config_folder());
  const Descriptor lock = lock_file(config_folder() / ".targets.lock", true);
  TargetBook book = load();
  change(book);
  const Path destination = std::filesystem::weakly_canonical(book_file());
  IncomingFile file(destination, 0600);
  file.fill([&](const ByteSink& sink) { sink(dump_json(book_to_json(book), 2) + "\n"); }, "");
  file.sync();
  file.commit(destination.filename());
}

JobTarget find_target(const std::optional<std::string>& name) {
  const std::optional<std::string> chosen = name ? name : setting("target");
  if (chosen == kLocalTarget) return {};
  const TargetBook book = TargetBook::load();
  JobTarget target = stored_target(book, chosen.value_or(book.default_target));
  if (target.is_router() && (target.token.empty() || environment_variable("FUSEWRIGHT_TOKEN"))) {
    target.token = trim(setting("token").value_or(""));
  }
  return target;
}

JobTarget find_queue_target(const std::optional<std::string>& name) {
  JobTarget target = find_target(name);
  if (name || !target.is_local()) return target;
  std::vector<std::string> routers;
  for (const auto& [known, stored] : TargetBook::load().targets) {
    if (stored.is_router()) routers.push_back(known);
  }
  return routers.size() == 1 ? find_target(routers[0]) : target;
}

JobTarget find_router(const std::optional<std::string>& name) {
  JobTarget target = find_queue_target(name);
  if (!target.is_router()) {
    throw input_error(
        "this needs a router, and the target '{}' is not one. Name one, or start one with `fusewright "
        "serve`.",
        target.name);
  }
  return target;
}

}  // namespace fusewright
