#include "jobs/host/session.h"

#include <fcntl.h>
#include <unistd.h>

#include <thread>

#include "jobs/fields.h"
#include "jobs/host/daemon.h"
#include "jobs/host/host_board.h"

namespace fusewright {
namespace {

// By host name, since several hosts may share a home folder.
Path deployment_folder() { return host_folder() / "deployed" / host_name(); }

Json read_deployment() {
  const Path file = deployment_folder() / "deployment.json";
  Json deployment =
      std::filesystem::exists(file) ? parse_json(read_file(file), file.string()) : Json::object();
  const Daemon worker(deployment_folder());
  deployment.update({{"running", worker.is_running()}, {"log", worker.log_tail()}});
  return deployment;
}

void remove_tunnel_folder(const Json& deployment) {
  const Path socket = field<std::string>(deployment, "socket", "");
  if (socket.empty()) return;
  ::unlink(socket.c_str());
  ::rmdir(socket.parent_path().c_str());
}

// A socket in a private folder rather than a port, which another user could take while the tunnel is down.
Path make_tunnel_socket() {
  std::string folder = "/tmp/fusewright-tunnel-XXXXXX";  // Short, as a socket's path must be.
  if (::mkdtemp(folder.data()) == nullptr)
    throw environment_error("cannot make a folder in /tmp on {}", host_name());
  return Path(folder) / "router";
}

void start_deployed_worker(const Json& request, const HostSettings& settings) {
  const auto id = field<std::string>(request, "id");
  const Json earlier = read_deployment();
  if (earlier["running"] == true) {
    if (earlier.value("id", "") == id) return;
    throw HttpError(409, "a worker is already deployed there; stop it first with `fusewright worker stop`");
  }
  remove_tunnel_folder(earlier);
  const std::string socket = field<bool>(request, "tunnel") ? make_tunnel_socket() : "";
  write_file(
      deployment_folder() / "deployment.json",
      dump_json({{"schema_version", 1}, {"id", id}, {"router", request.at("target")}, {"socket", socket}}));

  std::vector<std::string> arguments = {"worker", "--token-file=-",
                                        "--router=" + field<std::string>(request, "url")};
  if (!field<bool>(request, "sandbox")) arguments.emplace_back("--no-sandbox");
  if (!socket.empty()) arguments.push_back("--socket=" + socket);
  if (!settings.python.empty()) arguments.push_back("--python=" + settings.python);
  if (const auto authorities = field<std::string>(request, "authorities"); !authorities.empty()) {
    write_file(deployment_folder() / "authorities.pem", authorities);
    arguments.push_back("--ca-file=" + (deployment_folder() / "authorities.pem").string());
  }
  for (const Json& tag : array_field(request, "tags")) arguments.push_back("--tag=" + tag.get<std::string>());
  Daemon(deployment_folder()).start(arguments, field<std::string>(request, "token"));
}

void add_deployment_routes(Api& api, const HostSettings& settings) {
  api.routes.push_back({"GET", "/api/v1/deployment", Access::kUser,
                        [](Exchange& exchange) { exchange.reply_json(read_deployment()); }});
  api.routes.push_back({"PUT", "/api/v1/deployment", Access::kUser, [&](Exchange& exchange) {
                          start_deployed_worker(exchange.read_json(), settings);
                          exchange.reply_json(read_deployment());
                        }});
  api.routes.push_back({"DELETE", "/api/v1/deployment", Access::kUser, [](Exchange& exchange) {
                          const Daemon worker(deployment_folder());
                          worker.ask_to_stop();
                          for (int polls = 0; polls < 100 && worker.is_running(); ++polls)
                            std::this_thread::sleep_for(Seconds(0.05));
                          const Json deployment = read_deployment();
                          if (deployment["running"] == false) {
                            remove_tunnel_folder(deployment);
                            remove_tree(deployment_folder());
                          }
                          exchange.reply_json(deployment);
                        }});
  // sshd does not bind over the socket of a tunnel that has gone.
  api.routes.push_back({"DELETE", "/api/v1/deployment/socket", Access::kUser, [](Exchange& exchange) {
                          const Json deployment = read_deployment();
                          ::unlink(field<std::string>(deployment, "socket", "").c_str());
                          exchange.reply_json(deployment);
                        }});
}

}  // namespace

void serve_host_session(const std::vector<Command>& commands) {
  Stream stream(Descriptor(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)),
                Descriptor(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)));
  stream.write(kHostGreeting, Seconds(60));
  std::string line;
  for (char c = 0; stream.read_some(&c, 1, Seconds(60)) == 1 && c != '\n';) line += c;
  const HostSettings settings = HostSettings::from_json(parse_json(line, "the session's settings"));

  HostBoard board(settings);
  Api api{.guard = [](Exchange& exchange, Access) { exchange.caller = {"ssh", Role::kAdmin}; }};
  add_job_routes(api, board, board.files(), commands);
  add_deployment_routes(api, settings);
  serve_connection(stream, api);
}

}  // namespace fusewright
