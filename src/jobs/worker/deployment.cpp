#include "jobs/worker/deployment.h"

#include <unistd.h>

#include <thread>

#include "jobs/client/api_client.h"
#include "jobs/client/ssh.h"
#include "jobs/fields.h"
#include "jobs/host/daemon.h"
#include "support/crypto.h"
#include "support/settings.h"

namespace fusewright {
namespace {

constexpr const char* kDeploymentTag = "deployment";

// A deployment's id is that of its token.
Path tunnel_folder(const std::string& deployment) {
  if (!is_hex(deployment, 12)) throw environment_error("'{}' is not a deployment's id", deployment);
  return data_folder() / "tunnels" / deployment;
}

Json await_registration(ApiClient& host, ApiClient& router, const std::string& id) {
  const auto deadline = std::chrono::steady_clock::now() + Seconds(90);
  for (;; std::this_thread::sleep_for(Seconds(0.2))) {
    Json ours = Json::array();
    const Json answer = router.call("GET", "/workers");
    for (const Json& worker : array_field(answer, "workers")) {
      if (object_field(worker, "tags").value(kDeploymentTag, "") == id) ours.push_back(worker);
    }
    if (!ours.empty()) return ours;
    const Json state = host.call("GET", "/deployment");
    if (state["running"] == false || std::chrono::steady_clock::now() > deadline) {
      throw environment_error("the worker on {} did not register.\n{}\n{}", host.target().name,
                              state.value("log", ""), Daemon(tunnel_folder(id)).log_tail());
    }
  }
}

void release_deployment(ApiClient& router, const std::string& id) {
  Daemon(tunnel_folder(id)).ask_to_stop();
  remove_tree(tunnel_folder(id));
  router.call("DELETE", "/tokens/" + id);
}

}  // namespace

JobTarget ssh_host(const std::string& text) {
  const bool is_known = text.find("://") != std::string::npos || TargetBook::load().targets.contains(text);
  JobTarget host = find_target(is_known ? text : "ssh://" + text);
  if (!host.url.starts_with("ssh://")) throw input_error("'{}' is not an SSH host", text);
  return host;
}

Json deploy_worker(const JobTarget& host, const JobTarget& router, const std::vector<std::string>& tags,
                   bool sandbox, Progress& progress) {
  parse_tags(tags);
  ApiClient host_client(host, progress), router_client(router, progress);
  router_client.call("GET", "/tokens");  // Fails early for a token that is not an admin's.
  if (host_client.call("GET", "/deployment")["running"] == true) {
    throw input_error("a worker is already deployed on {0}; stop it first with `fusewright worker stop {0}`",
                      host.name);
  }
  const Json token =
      router_client.call("POST", "/tokens", {{"name", "deployed-" + random_hex(8)}, {"role", "worker"}});
  const auto id = field<std::string>(token, "id");
  const bool tunnel = is_loopback(parse_url(router.url).host);
  Json all_tags = tags;
  all_tags.push_back(fmt::format("{}={}", kDeploymentTag, id));
  try {
    progress.stage(fmt::format("Starting a worker on {}", host.name));
    host_client.call("PUT", "/deployment",
                     {{"id", id},
                      {"url", router.url},
                      {"target", router.name},
                      {"token", token["token"]},
                      {"authorities", router.authorities},
                      {"tunnel", tunnel},
                      {"sandbox", sandbox},
                      {"tags", all_tags}});
    if (tunnel) Daemon(tunnel_folder(id)).start({kTunnelCommand, host.url, router.url, id});
    progress.stage("Waiting for it to register");
    return await_registration(host_client, router_client, id);
  } catch (const Error&) {
    host_client.keep_trying = [](Seconds) { return false; };
    release_deployment(router_client, id);
    if (host_client.call("GET", "/deployment").value("id", "") == id)
      host_client.call("DELETE", "/deployment");
    throw;
  }
}

void stop_deployed_worker(const JobTarget& host, Progress& progress) {
  ApiClient client(host, progress);
  Json state = client.call("DELETE", "/deployment");
  if (!state.contains("id")) throw input_error("no worker is deployed on {}", host.name);
  if (state["running"] == true) progress.stage("Waiting for its jobs to finish");
  while (state["running"] == true) state = client.call("DELETE", "/deployment");
  const auto id = field<std::string>(state, "id");
  try {
    ApiClient router(find_router(field<std::string>(state, "router")), progress);
    release_deployment(router, id);
  } catch (const Error& error) {
    progress.note(fmt::format("Its token, {}, was not revoked: {}", id, error.what()));
  }
}

void keep_tunnel(const std::string& host_url, const std::string& router_url, const std::string& deployment) {
  Daemon::keep_lock_from_children();
  Url router = parse_url(router_url);
  if (router.port < 0) router.port = router.scheme == "https" ? 443 : 80;
  Progress quiet;
  for (;; std::this_thread::sleep_for(Seconds(1))) {
    Json state;
    {
      ApiClient host({.name = host_url, .url = host_url}, quiet);
      host.keep_trying = [](Seconds elapsed) { return elapsed < std::chrono::days(7); };
      state = host.call("GET", "/deployment");
      if (state["running"] == false || state["id"] != deployment) return;
      host.call("DELETE", "/deployment/socket");
    }
    const std::string forward = fmt::format("{}:{}", field<std::string>(state, "socket"), router.authority());
    ChildProcess({.command = ssh_command(parse_url(host_url), {"-N", "-oExitOnForwardFailure=yes",
                                                               "-oControlPath=none", "-R", forward}),
                  .descriptors = {{STDERR_FILENO, STDERR_FILENO}}})
        .wait();
  }
}

}  // namespace fusewright
