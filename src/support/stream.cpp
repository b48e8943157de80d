#include "support/stream.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "support/settings.h"
#include "support/url.h"

namespace fusewright {
namespace {

void await_ready(int descriptor, short events, Seconds limit) {
  pollfd wanted{.fd = descriptor, .events = events};
  if (::poll(&wanted, 1, static_cast<int>(std::clamp(limit.count() * 1000, 0.0, 2e9))) == 0) {
    throw NetworkError("the other side stopped answering", true);
  }
}

std::string tls_failure() {
  const auto code = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return std::strerror(ERR_GET_REASON(code));
  const char* reason = ERR_reason_error_string(code);
  return reason != nullptr ? reason : "the connection was closed";
}

void trust_system_authorities(SSL_CTX* context) {
  SSL_CTX_set_default_verify_paths(context);
  if (environment_variable("SSL_CERT_FILE")) return;
  // The linked OpenSSL knows only the folders of the system that built it.
  for (const char* bundle : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                             "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (SSL_CTX_load_verify_file(context, bundle) == 1) break;
  }
  ERR_clear_error();
}

using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

Addresses resolve_host(const std::string& host, int port) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int code = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found); code != 0) {
    throw NetworkError(fmt::format("cannot find the host {}: {}", host, ::gai_strerror(code)));
  }
  return {found, ::freeaddrinfo};
}

void enable_option(const Descriptor& socket, int level, int option) {
  const int on = 1;
  ::setsockopt(socket.get(), level, option, &on, sizeof on);
}

}  // namespace

TlsContext::TlsContext() : context_(SSL_CTX_new(TLS_method()), SSL_CTX_free) {
  if (!context_) throw environment_error("cannot set up TLS: {}", tls_failure());
  SSL_CTX_set_min_proto_version(get(), TLS1_2_VERSION);
  // HTTP's own framing notices a cut message.
  SSL_CTX_set_options(get(), SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
}

TlsContext TlsContext::client(const std::string& authorities) {
  TlsContext context;
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  if (authorities.empty()) {
    trust_system_authorities(context.get());
    return context;
  }
  const std::unique_ptr<BIO, int (*)(BIO*)> text(BIO_new_mem_buf(authorities.data(), authorities.size()),
                                                 BIO_free);
  // So that a server's own certificate can be named, whoever signed it.
  X509_STORE_set_flags(SSL_CTX_get_cert_store(context.get()), X509_V_FLAG_PARTIAL_CHAIN);
  int count = 0;
  for (; X509* certificate = PEM_read_bio_X509(text.get(), nullptr, nullptr, nullptr); ++count) {
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context.get()), certificate);
    X509_free(certificate);
  }
  ERR_clear_error();
  if (count == 0) throw input_error("the certificate file holds no PEM certificate");
  return context;
}

TlsContext TlsContext::server(const Path& certificate_chain, const Path& key) {
  TlsContext context;
  if (SSL_CTX_use_certificate_chain_file(context.get(), certificate_chain.c_str()) != 1) {
    throw input_error("cannot read {} as a PEM certificate: {}", certificate_chain.string(), tls_failure());
  }
  if (SSL_CTX_use_PrivateKey_file(context.get(), key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1) {
    throw input_error("cannot use {} as the key of {}: {}", key.string(), certificate_chain.string(),
                      tls_failure());
  }
  return context;
}

Stream::Stream(Descriptor socket, Descriptor output)
    : input_(std::move(socket)), output_(std::move(output)), tls_(nullptr, SSL_free) {
  for (const int number : {input_.get(), output_.get()}) {
    if (number >= 0) ::fcntl(number, F_SETFL, ::fcntl(number, F_GETFL) | O_NONBLOCK);
  }
  enable_option(input_, IPPROTO_TCP, TCP_NODELAY);
}

Stream::~Stream() = default;

template <class Step>
int Stream::drive_tls(Step step, Seconds limit) {
  const auto start = std::chrono::steady_clock::now();
  while (true) {
    ERR_clear_error();
    const int result = step();
    if (result > 0) return result;
    const int reason = SSL_get_error(tls_.get(), result);
    if (reason == SSL_ERROR_ZERO_RETURN) return 0;
    if (reason != SSL_ERROR_WANT_READ && reason != SSL_ERROR_WANT_WRITE) {
      if (const long verdict = SSL_get_verify_result(tls_.get()); verdict != X509_V_OK) {
        throw environment_error(
            "the server's certificate is not trusted: {}. Name its authority with --ca-file.",
            X509_verify_cert_error_string(verdict));
      }
      throw NetworkError("TLS failed: " + tls_failure());
    }
    await_ready(input_.get(), reason == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT,
                limit - (std::chrono::steady_clock::now() - start));
  }
}

void Stream::start_tls(const TlsContext& context) {
  tls_.reset(SSL_new(context.get()));
  if (!tls_ || SSL_set_fd(tls_.get(), input_.get()) != 1) throw NetworkError("TLS failed: " + tls_failure());
}

void Stream::connect_tls(const TlsContext& context, const std::string& host, Seconds limit) {
  start_tls(context);
  const bool named = is_ip_address(host)
                         ? X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls_.get()), host.c_str()) == 1
                         : SSL_set1_host(tls_.get(), host.c_str()) == 1 &&
                               SSL_set_tlsext_host_name(tls_.get(), host.c_str()) == 1;
  if (!named || drive_tls([&] { return SSL_connect(tls_.get()); }, limit) == 0) {
    throw NetworkError("TLS failed: " + tls_failure());
  }
}

void Stream::accept_tls(const TlsContext& context, Seconds limit) {
  start_tls(context);
  if (drive_tls([&] { return SSL_accept(tls_.get()); }, limit) == 0) throw NetworkError("the client left");
}

size_t Stream::read_some(char* buffer, size_t size, Seconds limit) {
  if (tls_) return drive_tls([&] { return SSL_read(tls_.get(), buffer, size); }, limit);
  while (true) {
    const ssize_t count = ::read(input_.get(), buffer, size);
    if (count >= 0) return count;
    if (errno != EAGAIN && errno != EINTR) throw NetworkError(std::strerror(errno));
    await_ready(input_.get(), POLLIN, limit);
  }
}

void Stream::write(std::string_view bytes, Seconds limit) {
  const int output = output_ ? output_.get() : input_.get();
  while (!bytes.empty()) {
    const size_t size = std::min<size_t>(bytes.size(), 1 << 18);
    const ssize_t count = tls_ ? drive_tls([&] { return SSL_write(tls_.get(), bytes.data(), size); }, limit)
                               : ::write(output, bytes.data(), size);
    if (count == 0) throw NetworkError("the connection was closed");
    if (count > 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN || errno == EINTR) {
      await_ready(output, POLLOUT, limit);
    } else {
      throw NetworkError(std::strerror(errno));
    }
  }
}

bool Stream::peer_closed() const {
  pollfd state{.fd = input_.get(), .events = POLLRDHUP};
  return ::poll(&state, 1, 0) > 0;
}

Descriptor connect_tcp(const std::string& host, int port, Seconds limit) {
  const Addresses addresses = resolve_host(host, port);
  int failure = 0;
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    Descriptor socket(::socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    failure = socket && ::connect(socket.get(), address->ai_addr, address->ai_addrlen) == 0 ? 0 : errno;
    if (failure == EINPROGRESS) {
      pollfd writable{.fd = socket.get(), .events = POLLOUT};
      socklen_t size = sizeof failure;
      failure = ETIMEDOUT;
      if (::poll(&writable, 1, static_cast<int>(limit.count() * 1000)) > 0) {
        ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &failure, &size);
      }
    }
    if (failure == 0) return socket;
  }
  throw NetworkError(std::strerror(failure));
}

Descriptor connect_unix(const Path& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.native().size() >= sizeof address.sun_path)
    throw input_error("{} is too long for a socket", path.string());
  path.native().copy(address.sun_path, sizeof address.sun_path);
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!socket || ::connect(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    throw NetworkError(fmt::format("{}: {}", path.string(), std::strerror(errno)));
  }
  return socket;
}

Descriptor listen_tcp(const std::string& host, int& port) {
  const Addresses address = resolve_host(host, port);
  Descriptor socket(::socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  enable_option(socket, SOL_SOCKET, SO_REUSEADDR);
  if (::bind(socket.get(), address->ai_addr, address->ai_addrlen) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    throw environment_error("cannot listen on {}:{}: {}. Choose another address with --listen.", host, port,
                            std::strerror(errno));
  }
  sockaddr_in6 bound{};  // Both families keep the port at the same offset.
  socklen_t size = sizeof bound;
  ::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&bound), &size);
  port = ntohs(bound.sin6_port);
  return socket;
}

}  // namespace fusewright
