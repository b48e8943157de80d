#include "server/listener.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

namespace fusewright {
namespace {

// A connection may hold a file and its folder open as well.
size_t connections_that_fit() {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 4 * Listener::kMaxConnections));
  ::setrlimit(RLIMIT_NOFILE, &files);
  return std::min<size_t>(Listener::kMaxConnections, files.rlim_cur / 4);
}

}  // namespace

Listener::Listener(Descriptor socket, std::optional<TlsContext> tls, const Api& api)
    : socket_(std::move(socket)),
      tls_(std::move(tls)),
      api_(api),
      limit_(connections_that_fit()),
      acceptor_([this](const std::stop_token& stop) { accept_connections(stop); }) {}

Listener::~Listener() {
  close_all();
  std::unique_lock lock(mutex_);
  ended_.wait(lock, [&] { return connections_.empty(); });
}

void Listener::close_all() {
  acceptor_.request_stop();
  const std::lock_guard lock(mutex_);
  closed_ = true;
  for (const Connection& connection : connections_) ::shutdown(connection.descriptor, SHUT_RDWR);
}

void Listener::accept_connections(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    pollfd waiting{.fd = socket_.get(), .events = POLLIN};
    if (::poll(&waiting, 1, 100) <= 0) continue;
    if (Descriptor accepted{::accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
      adopt(std::move(accepted), tls_.has_value());
    } else if (errno == EMFILE || errno == ENFILE) {
      std::this_thread::sleep_for(Seconds(0.05));
    }
  }
}

std::unique_ptr<Stream> Listener::connect() {
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    throw NetworkError("the router has too many open files");
  adopt(Descriptor(ends[0]), false);
  return std::make_unique<Stream>(Descriptor(ends[1]));
}

// When full, the oldest connection that has shown no token goes, so that strangers cannot crowd users out.
bool Listener::make_room() {
  if (connections_.size() < limit_) return true;
  const auto stranger = std::ranges::find_if(
      connections_, [](const Connection& held) { return !held.trusted && !held.closing; });
  if (stranger == connections_.end()) return false;
  stranger->closing = true;
  ::shutdown(stranger->descriptor, SHUT_RDWR);
  return true;
}

void Listener::adopt(Descriptor socket, bool use_tls) {
  const std::lock_guard lock(mutex_);
  if (closed_ || !make_room()) return;
  const auto entry = connections_.insert(connections_.end(), {socket.get()});
  const auto serve = [this, entry, use_tls](Descriptor owned) {
    Stream stream(std::move(owned));
    try {
      if (use_tls) stream.accept_tls(*tls_, kRequestHeadLimit);
      serve_connection(stream, api_, [&] {
        const std::lock_guard trusting(mutex_);
        entry->trusted = true;
      });
    } catch (const std::exception&) {
      ::shutdown(stream.descriptor(), SHUT_RDWR);  // A failed handshake, with no way to say so.
    }
    const std::lock_guard leaving(mutex_);
    connections_.erase(entry);
    ended_.notify_all();
  };
  try {
    std::thread(serve, std::move(socket)).detach();
  } catch (const std::system_error&) {
    connections_.erase(entry);
  }
}

}  // namespace fusewright
