#pragma once

#include <string>
#include <vector>

#include "jobs/client/targets.h"
#include "support/progress.h"

namespace fusewright {

inline constexpr const char* kTunnelCommand = "keep-tunnel";

// HOST as people write it: a target's name, an ssh:// URL, or [USER@]NAME as for ssh.
JobTarget ssh_host(const std::string& text);

// Starts a worker on `host` with a token of its own, and waits until it has registered. Returns its records.
Json deploy_worker(const JobTarget& host, const JobTarget& router, const std::vector<std::string>& tags,
                   bool sandbox, Progress& progress);

// Drains it, then revokes its token and closes its tunnel.
void stop_deployed_worker(const JobTarget& host, Progress& progress);

// The process that keeps a tunnel from a host to this machine's loopback open while that host's worker lives.
void keep_tunnel(const std::string& host_url, const std::string& router_url, const std::string& deployment);

}  // namespace fusewright
