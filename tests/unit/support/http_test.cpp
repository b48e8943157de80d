#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <thread>

#include "support/crypto.h"
#include "support/http_client.h"

namespace fusewright {
namespace {

// Answers one request with `bytes`, a byte at a time, and then closes.
HttpResponse response_from(const std::string& bytes) {
  int ends[2];
  ::socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  const std::jthread server([&, end = Descriptor(ends[1])]() mutable {
    char request[1024];
    if (::read(end.get(), request, sizeof request) <= 0) return;
    for (const char byte : bytes) ::send(end.get(), &byte, 1, MSG_NOSIGNAL);
    ::shutdown(end.get(), SHUT_RDWR);
  });
  return HttpClient("test", [&] { return std::make_unique<Stream>(Descriptor(ends[0])); })
      .send({.target = "/"});
}

TEST(HttpClient, ReadsEachWayOfEndingABody) {
  EXPECT_EQ(response_from("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello").body, "hello");
  EXPECT_EQ(response_from(
                "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3;x=y\r\nllo\r\n0\r\n\r\n")
                .body,
            "hello");
  EXPECT_EQ(response_from("HTTP/1.0 200 OK\r\n\r\nhello").body, "hello");
  EXPECT_EQ(response_from("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n").head.status, 204);
}

TEST(HttpClient, NoticesACutBody) {
  EXPECT_THROW(response_from("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhel"), NetworkError);
  EXPECT_THROW(response_from("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n"),
               NetworkError);
}

TEST(HttpClient, AValueCannotStartAnotherHeader) {
  EXPECT_THROW(format_headers({{"a", "b\r\nc: d"}}), Error);
}

TEST(EventStreamParser, GivesTheSameEventsHoweverTheStreamIsCut) {
  const std::string stream =
      ": comment\n\nid: 1\r\ndata: a\r\ndata:b\r\n\r\nevent: end\ndata:  c\n\ndata: cut";
  for (size_t cut = 0; cut < stream.size(); ++cut) {
    std::string seen;
    EventStreamParser parser;
    for (const std::string& piece : {stream.substr(0, cut), stream.substr(cut)}) {
      parser.feed(piece, [&](const auto& event) {
        seen += fmt::format("[{}|{}|{}]", event.type, event.id, event.data);
      });
    }
    EXPECT_EQ(seen, "[|1|a\nb][end|| c]") << cut;
  }
}

TEST(Url, HasItsParts) {
  const Url url = parse_url(" SLURM://me@[::1]:22/gpu/?time=1%3A00&gres ");
  EXPECT_EQ(std::tie(url.scheme, url.user, url.host, url.port, url.path),
            std::tuple("slurm", "me", "::1", 22, "/gpu"));
  EXPECT_EQ(url.query, (std::map<std::string, std::string>{{"gres", ""}, {"time", "1:00"}}));
  EXPECT_EQ(url.authority(), "[::1]:22");
  for (const char* bad : {"host", "http://h:65536", "http://h:", "http://u:p@h", "ssh://-x", "http://h/a b",
                          "x://?a=%0", "x://?a=%00"}) {
    EXPECT_THROW(parse_url(bad), Error) << bad;
  }
  EXPECT_TRUE(is_loopback("127.0.0.2"));
  EXPECT_FALSE(is_loopback("127.example.org"));
}

// The example in FIPS 180.
TEST(Sha256, MatchesTheStandard) {
  EXPECT_EQ(sha256("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

}  // namespace
}  // namespace fusewright
