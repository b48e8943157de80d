#include "commands/table.h"

namespace fusewright {

std::vector<Command> command_table() {
  std::vector<Command> table;
  return table;
}

}  // namespace fusewright
