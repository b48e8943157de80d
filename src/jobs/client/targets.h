#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "jobs/worker_info.h"

namespace fusewright {

inline constexpr const char* kLocalTarget = "local";

// A place where jobs run.
struct JobTarget {
  std::string name = kLocalTarget;
  std::string url;                   // ssh://, slurm://, http:// or https://. Empty for this machine.
  std::string token;                 // A router's.
  std::string authorities;           // PEM certificates that vouch for a router, in place of the system's.
  std::string python;                // On a host.
  std::vector<WorkerInfo> hardware;  // A host's, as found when it was added.

  bool is_local() const { return url.empty(); }
  bool is_router() const { return url.starts_with("http"); }
};

// Checks the URL, and spells it one way.
std::string target_url(const std::string& text);

struct Workspace {
  std::string target;
  Needs needs;  // They lead back to the machine that holds it.
  std::string worker;
  std::string folder;
};

// targets.json in the config folder. Only its owner can read it, since it holds tokens.
struct TargetBook {
  std::string default_target = kLocalTarget;
  std::map<std::string, JobTarget> targets;
  std::map<std::string, Workspace> workspaces;

  static TargetBook load();
  static void update(const std::function<void(TargetBook&)>& change);
};

// By name or URL. With neither, the one that the settings or `targets default` name.
JobTarget find_target(const std::optional<std::string>& name);

// For commands that ask about jobs: like find_target, but the only router stands in for a local default.
JobTarget find_queue_target(const std::optional<std::string>& name);
JobTarget find_router(const std::optional<std::string>& name);

}  // namespace fusewright
