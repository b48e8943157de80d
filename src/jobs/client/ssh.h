#pragma once

// Reaches a host through the user's own ssh and its config. The command line that ssh hands to the remote
// shell is fixed text: names and arguments travel only inside the session's stream.

#include <string>
#include <vector>

#include "jobs/client/targets.h"
#include "support/http_client.h"
#include "support/progress.h"

namespace fusewright {

// ssh, its options and the destination.
std::vector<std::string> ssh_command(const Url& url, const std::vector<std::string>& options = {});

// srun and its options for a slurm:// URL; nothing for any other.
std::vector<std::string> srun_command(const Url& url);

// Opens a host session: over SSH if the target names a host, and as a child of this process if not. A host
// that lacks this very build is sent it first.
Connector host_connector(const JobTarget& target, Progress& progress);

}  // namespace fusewright
