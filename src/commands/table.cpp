#include "commands/table.h"

#include "commands/assist/assist.h"
#include "commands/baseline.h"
#include "commands/corpus.h"
#include "commands/definitions.h"
#include "commands/doctor.h"
#include "commands/engines.h"
#include "commands/evaluate.h"
#include "commands/fleet/fleet.h"
#include "commands/generate.h"
#include "commands/operators.h"
#include "commands/profile.h"
#include "commands/roofline.h"

namespace fusewright {

std::vector<Command> command_table() {
  std::vector<Command> table;
  table.push_back(doctor_command());
  table.push_back(export_command());
  table.push_back(accepting_definitions(generate_command()));
  table.push_back(trial_worker_command());
  table.push_back(operators_command());
  table.push_back(baseline_run_command());
  table.push_back(roofline_command());
  table.push_back(profile_run_command());
  table.push_back(profile_analyze_command());
  for (Command& command : engine_commands()) table.push_back(std::move(command));
  for (Command& command : corpus_commands()) table.push_back(std::move(command));
  for (Command& command : judging_commands()) table.push_back(std::move(command));
  table.push_back(evaluate_definition_command());
  return with_language_model(with_fleet(std::move(table)));
}

}  // namespace fusewright
