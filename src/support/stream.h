#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/files.h"
#include "support/process.h"

struct ssl_st;
struct ssl_ctx_st;

namespace fusewright {

// The other side could not be reached, went away or fell silent. Trying again may help.
class NetworkError : public Error {
 public:
  explicit NetworkError(const std::string& message, bool timed_out = false)
      : Error(Fault::kEnvironment, message), timed_out_(timed_out) {}
  bool timed_out() const { return timed_out_; }

 private:
  bool timed_out_;
};

// TLS 1.2 or newer.
class TlsContext {
 public:
  // Trusts only the PEM certificates in `authorities`, or the system's if that is empty.
  static TlsContext client(const std::string& authorities);
  static TlsContext server(const Path& certificate_chain, const Path& key);

  ssl_ctx_st* get() const { return context_.get(); }

 private:
  TlsContext();

  std::shared_ptr<ssl_ctx_st> context_;
};

// Bytes both ways over a socket or two pipes, plain or through TLS. No call waits past its limit.
class Stream {
 public:
  explicit Stream(Descriptor socket, Descriptor output = Descriptor());
  virtual ~Stream();

  void connect_tls(const TlsContext& context, const std::string& host, Seconds limit);
  void accept_tls(const TlsContext& context, Seconds limit);

  size_t read_some(char* buffer, size_t size, Seconds limit);  // 0 at the end.
  void write(std::string_view bytes, Seconds limit);           // The limit is on each pause.
  bool peer_closed() const;
  int descriptor() const { return input_.get(); }

 private:
  template <class Step>
  int drive_tls(Step step, Seconds limit);
  void start_tls(const TlsContext& context);

  Descriptor input_, output_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
};

Descriptor connect_tcp(const std::string& host, int port, Seconds limit);
Descriptor connect_unix(const Path& socket);

// Port 0 takes any free one, and `port` is set to it.
Descriptor listen_tcp(const std::string& host, int& port);

}  // namespace fusewright
