#include "server/serve.h"

#include <csignal>
#include <future>

#include "commands/fleet/fleet.h"
#include "commands/fleet/options.h"
#include "jobs/worker/worker.h"
#include "server/listener.h"
#include "server/router.h"
#include "support/process.h"
#include "support/settings.h"

namespace fusewright {
namespace {

constexpr const char* kOwnRouterTarget = "local-router";

std::optional<TlsContext> tls_for(const Arguments& arguments, const Url& address) {
  if (arguments.has("tls-cert") != arguments.has("tls-key"))
    throw input_error("--tls-cert and --tls-key go together");
  if (arguments.has("tls-cert"))
    return TlsContext::server(arguments.path("tls-cert"), arguments.path("tls-key"));
  if (!is_loopback(address.host) && !arguments.flag("plain-http")) {
    throw input_error(
        "listening on {} without TLS would send tokens in the clear. Give --tls-cert and --tls-key, or "
        "--plain-http if a proxy or a private network protects it.",
        address.host);
  }
  return std::nullopt;
}

// So that this user's other commands find the router with no setting up.
void remember_router(TokenStore& tokens, JobTarget own, const std::optional<std::string>& new_token,
                     Progress& log) {
  if (new_token) log.note(fmt::format("The first admin token, shown only now: {}", *new_token));
  try {
    const TargetBook book = TargetBook::load();
    own.token = new_token.value_or(book.targets.contains(own.name) ? book.targets.at(own.name).token : "");
    if (!tokens.authenticate(own.token)) return;
    TargetBook::update([&](TargetBook& current) { current.targets[own.name] = own; });
    log.note(fmt::format("Jobs can be sent here with --target {}", own.name));
  } catch (const std::exception& error) {
    log.note(fmt::format("The target {} was not saved: {}", own.name, error.what()));
  }
}

WorkerSettings own_worker_settings(const Arguments& arguments, const Path& folder, const Router& router,
                                   Listener& listener, Progress& log) {
  WorkerSettings settings{.router = {.name = "this router",
                                     .url = "http://localhost",
                                     .token = router.guard().own_worker_token()},
                          .connector = [&listener] { return listener.connect(); },
                          .folder = folder / "workers" / host_name()};
  std::vector<Path> secrets = {folder};
  if (arguments.has("tls-key")) secrets.push_back(arguments.path("tls-key"));
  std::string why_not = "--no-sandbox was given";
  if (arguments.flag("sandbox")) settings.sandbox = JobSandbox::find(secrets, why_not);
  if (!settings.sandbox) {
    log.note(fmt::format(
        "Warning: jobs run without a sandbox ({}), so each can read the job store and this user's tokens. "
        "Start with --no-worker before you give anyone else a token.",
        why_not));
  }
  return settings;
}

// The ticket goes after the #, which a browser sends to no server or proxy.
std::string app_link(Router& router, const std::string& url, bool signs_in) {
  const std::optional<std::string> ticket = signs_in ? router.sessions().admin_ticket() : std::nullopt;
  return url + (ticket ? "/#ticket=" + *ticket : "/");
}

// The browser gets a session of its own, so it outlives the child that is returned.
std::unique_ptr<ChildProcess> open_in_browser(const std::string& link, Progress& log) {
  const std::string browser = environment_variable("BROWSER").value_or("xdg-open");
  if (!find_program(browser) || !find_program("setsid")) {
    log.note(fmt::format(
        "No browser was opened, since {} was not found. Set BROWSER, or open the link yourself.", browser));
    return nullptr;
  }
  return std::make_unique<ChildProcess>(
      ProcessOptions{.command = {"setsid", "--fork", "--wait", browser, link}});
}

// Returns after SIGTERM, once the router's own worker has drained.
void run_until_stopped(Worker* worker, const std::function<void()>& announce) {
  std::atomic<bool> stopping = false;
  const InterruptOverride drain([&](int signal) { return signal == SIGTERM && !stopping.exchange(true); });
  std::future<void> working;
  if (worker != nullptr) working = std::async(std::launch::async, [&] { worker->run(); });
  const auto worker_ended = [&] {
    return working.valid() && working.wait_for(Seconds(0)) == std::future_status::ready;
  };
  for (bool announced = false; !stopping && !worker_ended(); std::this_thread::sleep_for(Seconds(0.02))) {
    if (announced || (worker != nullptr && !worker->has_registered())) continue;
    announce();
    announced = true;
  }
  if (worker == nullptr) return;
  worker->drain();
  working.get();
}

Report run_router(const Arguments& arguments, const std::vector<Command>& commands, Progress& log) {
  hide_own_memory();
  Url address = parse_url("http://" + arguments.text("listen"));
  if (address.host.empty() || address.port < 0)
    throw input_error("--listen takes HOST:PORT, such as 127.0.0.1:8470");
  const bool is_private = is_loopback(address.host) && !arguments.has("allow-host");
  std::optional<TlsContext> tls = tls_for(arguments, address);
  Descriptor socket = listen_tcp(address.host, address.port);

  RouterSettings settings{.database = arguments.has("database") ? arguments.text("database") : "",
                          .folder = router_folder(arguments),
                          .policy = {.lease_ms = static_cast<int64_t>(arguments.number("lease") * 1000),
                                     .max_attempts = arguments.integer("max-attempts"),
                                     .keep_ms = static_cast<int64_t>(
                                         std::min(arguments.number("keep-days"), 36'500.0) * 86'400'000)},
                          .host_names = arguments.texts("allow-host"),
                          .language_model = ModelSettings::find()};
  if (arguments.number("lease") > 3600) throw input_error("--lease may be at most 3600");
  if (address.host == "0.0.0.0" || address.host == "::") {
    settings.host_names.push_back(host_name());
    address.host = tls ? parse_url("https://" + settings.host_names[0]).host : "localhost";
  }
  settings.host_names.push_back(address.authority());
  Router router(settings, commands, log);
  if (const auto token = take_secret_variable("FUSEWRIGHT_ADMIN_TOKEN"))
    router.tokens().adopt("admin", Role::kAdmin, *token);
  if (const auto token = take_secret_variable("FUSEWRIGHT_WORKER_TOKEN"))
    router.tokens().adopt("workers", Role::kWorker, *token);
  take_secret_variable("FUSEWRIGHT_DATABASE");

  const std::string url = (tls ? "https://" : "http://") + address.authority();
  const std::optional<std::string> first_token = router.tokens().create_first();
  remember_router(
      router.tokens(),
      {.name = kOwnRouterTarget, .url = url, .authorities = tls ? read_file(arguments.path("tls-cert")) : ""},
      first_token, log);
  Listener listener(std::move(socket), std::move(tls), router.api());
  std::optional<Worker> worker;
  if (arguments.flag("worker"))
    worker.emplace(own_worker_settings(arguments, settings.folder, router, listener, log), log);
  // A shared router's log has more readers than its admin.
  const bool signs_in = first_token || is_private || arguments.flag("open");
  const std::string link = app_link(router, url, signs_in);
  std::unique_ptr<ChildProcess> opener;
  run_until_stopped(worker ? &*worker : nullptr, [&] {
    log.note(
        fmt::format("The web app{}: {}", link.ends_with('/') ? "" : ", by a link that signs in once", link));
    log.note("Listening on " + url);
    if (arguments.flag("open")) opener = open_in_browser(app_link(router, url, true), log);
  });
  listener.close_all();
  router.queue().wake_all_requests();
  return {.data = {{"schema_version", 1}, {"url", url}}, .text = "The router has stopped.\n"};
}

}  // namespace

Command serve_command(const std::vector<Command>& table) {
  using enum OptionKind;
  return {.name = "serve",
          .summary = "Run a router, which queues jobs for workers, with the web app and a worker of its own",
          .example =
              "fusewright serve --listen 0.0.0.0:8470 --tls-cert cert.pem --tls-key key.pem --allow-host "
              "gpus.example.org",
          .options =
              {
                  {.name = "listen",
                   .help = "The address; port 0 takes a free one",
                   .value_name = "HOST:PORT",
                   .from_settings = true,
                   .default_value = "127.0.0.1:8470"},
                  {.name = "open", .kind = kFlag, .help = "Open the web app in a browser, signed in"},
                  database_option(),
                  router_folder_option(),
                  {.name = "worker",
                   .kind = kFlag,
                   .help = "Run a worker for this machine too",
                   .default_value = "true"},
                  sandbox_option(),
                  {.name = "tls-cert",
                   .kind = kInputPath,
                   .help = "The certificate chain, in PEM",
                   .from_settings = true},
                  {.name = "tls-key",
                   .kind = kInputPath,
                   .help = "Its private key, in PEM",
                   .from_settings = true},
                  {.name = "plain-http", .kind = kFlag, .help = "Listen beyond loopback without TLS"},
                  {.name = "allow-host",
                   .help = "A name by which clients reach this router",
                   .value_name = "NAME",
                   .repeated = true},
                  {.name = "lease",
                   .kind = kNumber,
                   .help = "A worker that is silent for this long is lost",
                   .value_name = "SECONDS",
                   .default_value = "30",
                   .minimum = 1},
                  {.name = "max-attempts",
                   .kind = kInteger,
                   .help = "How many lost workers fail a job",
                   .default_value = "3",
                   .minimum = 1},
                  {.name = "keep-days",
                   .kind = kNumber,
                   .help = "How long ended jobs and unused files are kept",
                   .default_value = "7",
                   .minimum = 1e-5},
              },
          .run = [table](const Arguments& arguments, Progress& log) {
            return run_router(arguments, table, log);
          }};
}

}  // namespace fusewright
