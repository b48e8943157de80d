#pragma once

#include <functional>
#include <string>
#include <vector>

#include "jobs/api/exchange.h"

namespace fusewright {

// Whose token opens a route. An admin's also opens a user's routes, but not a worker's.
enum class Access { kPublic, kAnyToken, kUser, kWorker, kAdmin };

struct Route {
  std::string method;
  std::string path;  // At most one part is in braces: "/api/v1/jobs/{id}".
  Access access;
  std::function<void(Exchange&)> handle;
};

// A router serves this on its sockets, and an SSH or Slurm host on its standard input and output.
struct Api {
  std::vector<Route> routes;
  // Sets the caller or throws, before any of the body is read.
  std::function<void(Exchange&, Access)> guard;
  std::function<void(int status)> on_answered = [](int) {};
};

inline constexpr Seconds kRequestHeadLimit{10};

// Answers requests until the connection ends. `on_trusted` is called once a request has shown a good token.
void serve_connection(Stream& stream, const Api& api, const std::function<void()>& on_trusted = [] {});

}  // namespace fusewright
