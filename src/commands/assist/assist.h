#pragma once

#include <vector>

#include "registry/command.h"

namespace fusewright {

// Gives `generate` its --llm, and adds `optimize` and `agent`. They are built on the table's own commands,
// so the model is called from this machine, and no key travels, while the judge runs on any target.
std::vector<Command> with_language_model(std::vector<Command> table);

// The options that this gives `generate`. No job takes them.
std::vector<Option> generate_llm_options();

}  // namespace fusewright
