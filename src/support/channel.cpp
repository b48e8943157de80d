#include "support/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/json.h"

namespace fusewright {

std::pair<Descriptor, Descriptor> socket_pair() {
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    throw environment_error("cannot make a socket pair: {}", std::strerror(errno));
  }
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

std::pair<Channel, Descriptor> Channel::make_pair() {
  auto [near, far] = socket_pair();
  return {Channel(std::move(near)), std::move(far)};
}

bool Channel::send(const Json& message) {
  const std::string line = dump_json(message) + "\n";
  for (size_t sent = 0; sent < line.size();) {
    const ssize_t count = ::send(socket_.get(), line.data() + sent, line.size() - sent, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) sent += count;
  }
  return true;
}

Channel::Status Channel::receive(Json& message, std::optional<Seconds> limit) {
  const auto start = std::chrono::steady_clock::now();
  size_t end = unread_.find('\n');
  while (end == std::string::npos) {
    if (unread_.size() > kMaxMessageBytes) throw environment_error("a child process sent an endless message");
    int milliseconds = -1;
    if (limit) {
      const Seconds left = *limit - (std::chrono::steady_clock::now() - start);
      milliseconds = static_cast<int>(std::clamp(std::ceil(left.count() * 1000), 0.0, 2e9));
    }
    pollfd readable{.fd = socket_.get(), .events = POLLIN};
    const int ready = ::poll(&readable, 1, milliseconds);
    if (ready == 0) return Status::kTimedOut;
    char block[1 << 16];
    const ssize_t count = ready < 0 ? -1 : ::read(socket_.get(), block, sizeof block);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return Status::kClosed;
    unread_.append(block, count);
    end = unread_.find('\n', unread_.size() - count);
  }
  const std::string line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  message = parse_json(line, "a child process's message");
  return Status::kReceived;
}

}  // namespace fusewright
