#include "commands/table.h"

#include "commands/doctor.h"
#include "commands/generate.h"

namespace fusewright {

std::vector<Command> command_table() {
  std::vector<Command> table;
  table.push_back(doctor_command());
  table.push_back(export_command());
  table.push_back(generate_command());
  table.push_back(trial_worker_command());
  return table;
}

}  // namespace fusewright
