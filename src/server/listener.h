#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <optional>
#include <thread>

#include "jobs/api/api.h"

namespace fusewright {

// Accepts connections, and serves each on a thread of its own.
class Listener {
 public:
  static constexpr size_t kMaxConnections = 4096;

  Listener(Descriptor socket, std::optional<TlsContext> tls, const Api& api);
  ~Listener();  // Closes all, and waits for the requests in hand.

  // A connection from within this process, which needs no TLS.
  std::unique_ptr<Stream> connect();

  void close_all();

 private:
  struct Connection {
    int descriptor;
    bool trusted = false, closing = false;
  };

  void accept_connections(const std::stop_token& stop);
  void adopt(Descriptor socket, bool use_tls);
  bool make_room();

  Descriptor socket_;
  std::optional<TlsContext> tls_;
  const Api& api_;
  size_t limit_;
  std::mutex mutex_;
  std::condition_variable ended_;
  std::list<Connection> connections_;  // Oldest first.
  bool closed_ = false;
  std::jthread acceptor_;
};

}  // namespace fusewright
