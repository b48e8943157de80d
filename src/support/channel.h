#pragma once

#include <optional>
#include <string>
#include <utility>

#include "base/files.h"
#include "base/json_fwd.h"
#include "support/process.h"

namespace fusewright {

// The two ends of a stream socket. Neither is inherited unless a child's options name it.
std::pair<Descriptor, Descriptor> socket_pair();

// JSON messages, one to a line, over a socket.
class Channel {
 public:
  static constexpr size_t kMaxMessageBytes = size_t{256} << 20;

  enum class Status { kReceived, kClosed, kTimedOut };

  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  // A channel, and the descriptor of its other end for a child to inherit.
  static std::pair<Channel, Descriptor> make_pair();

  bool send(const Json& message);  // False once the other end has gone.
  Status receive(Json& message, std::optional<Seconds> limit = std::nullopt);

 private:
  Descriptor socket_;
  std::string unread_;
};

}  // namespace fusewright
