#include "judge/isolation/process_tree.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

namespace fusewright {
namespace {

struct RunningProcess {
  int id = 0;
  int group = 0;
};

// A process may end at any point of this, which only leaves it out.
std::multimap<int, RunningProcess> processes_by_parent() {
  std::multimap<int, RunningProcess> children;
  std::error_code gone;
  for (std::filesystem::directory_iterator entry("/proc", gone), end; entry != end; entry.increment(gone)) {
    const std::string name = entry->path().filename();
    if (std::isdigit(name[0]) == 0) continue;
    std::string line;
    std::getline(std::ifstream(entry->path() / "stat"), line, '\0');
    std::istringstream fields(line.substr(line.rfind(')') + 1));
    char state = 0;
    int parent = 0, group = 0;
    if (fields >> state >> parent >> group) children.insert({parent, {std::stoi(name), group}});
  }
  return children;
}

int64_t private_bytes_of(int process) {
  int64_t size = 0, resident = 0, shared = 0;
  std::ifstream("/proc/" + std::to_string(process) + "/statm") >> size >> resident >> shared;
  return (resident - shared) * ::sysconf(_SC_PAGESIZE);
}

}  // namespace

ProcessTree process_tree_under(int root) {
  std::multimap<int, RunningProcess> children = processes_by_parent();
  ProcessTree tree;
  for (std::vector<RunningProcess> waiting = {{root, root}}; !waiting.empty();) {
    const RunningProcess process = waiting.back();
    waiting.pop_back();
    ++tree.count;
    tree.private_bytes += private_bytes_of(process.id);
    if (process.group != root) tree.outside_group.push_back(process.id);
    while (const auto child = children.extract(process.id)) waiting.push_back(child.mapped());
  }
  return tree;
}

int64_t usable_memory_bytes() {
  int64_t bytes = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  for (const char* file : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (int64_t limit = 0; std::ifstream(file) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

}  // namespace fusewright
