#include "jobs/run/piped_child.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "base/error.h"

namespace fusewright {

PipedChild::PipedChild(ProcessOptions options) {
  std::array<Descriptor, 2> write_ends;
  for (const int stream : {0, 1}) {
    int ends[2];
    if (::pipe2(ends, O_CLOEXEC) != 0)
      throw environment_error("cannot make a pipe: {}", std::strerror(errno));
    pipes_[stream] = Descriptor(ends[0]);
    write_ends[stream] = Descriptor(ends[1]);
    options.descriptors[1 + stream] = ends[1];
  }
  child_ = std::make_unique<ChildProcess>(options);
}

bool PipedChild::read_ready(int milliseconds, const OnOutput& on_output) {
  pollfd pipes[] = {{.fd = pipes_[0].get(), .events = POLLIN}, {.fd = pipes_[1].get(), .events = POLLIN}};
  if (::poll(pipes, 2, milliseconds) <= 0) return false;
  for (const int stream : {0, 1}) {
    if (pipes[stream].revents == 0) continue;
    char block[1 << 16];
    const ssize_t count = ::read(pipes[stream].fd, block, sizeof block);
    if (count > 0) on_output(stream, {block, static_cast<size_t>(count)});
    if (count == 0) pipes_[stream] = Descriptor();
  }
  return true;
}

std::optional<ExitStatus> PipedChild::pump(const OnOutput& on_output) {
  const bool open = pipes_[0] || pipes_[1];
  if (open) read_ready(50, on_output);
  const std::optional<ExitStatus> status = child_->wait_for(Seconds(open ? 0 : 0.05));
  // A process that it left behind may write for ever, so no more is read than a pipe can hold.
  for (int blocks = 0; status && blocks < 32 && read_ready(0, on_output);) ++blocks;
  return status;
}

void PipedChild::terminate() {
  child_->send_signal(SIGTERM);
  child_->wait_for(Seconds(5));
}

}  // namespace fusewright
