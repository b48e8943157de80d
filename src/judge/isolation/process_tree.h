#pragma once

#include <cstdint>
#include <vector>

namespace fusewright {

// A process and its descendants at one moment, also those that have left its group.
struct ProcessTree {
  int count = 0;
  int64_t private_bytes = 0;  // Resident, and backed by no file.
  std::vector<int> outside_group;
};

ProcessTree process_tree_under(int root);

// The machine's memory, or its control group's limit where that is less.
int64_t usable_memory_bytes();

}  // namespace fusewright
