#include "commands/table.h"

#include "commands/doctor.h"
#include "commands/fleet/fleet.h"

namespace fusewright {

std::vector<Command> command_table() {
  std::vector<Command> table;
  table.push_back(doctor_command());
  return with_fleet(std::move(table));
}

}  // namespace fusewright
