#include "commands/table.h"

#include "commands/doctor.h"
#include "commands/evaluate.h"

namespace fusewright {

std::vector<Command> command_table() {
  std::vector<Command> table;
  table.push_back(doctor_command());
  for (Command& command : judging_commands()) table.push_back(std::move(command));
  return table;
}

}  // namespace fusewright
