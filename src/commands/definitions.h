#pragma once

#include "assist/challenge/subjects.h"
#include "pipeline/definition/definition.h"
#include "registry/command.h"

namespace fusewright {

bool is_definition_file(const Path& path);

// The definition under `generate`'s --backend, which leaves it alone if that is "auto".
Json with_backend(Json document, const std::string& backend);

// `generate`, which then also takes a definition file, and runs itself once for each scenario of it.
Command accepting_definitions(Command generate);

Command evaluate_definition_command();

// As model_subject. The scenarios are in test_cases.json beside the reference, unless the model makes its
// own.
ChallengeSubject definition_subject(const Definition& definition, const Path& scratch, Challenge& challenge);

}  // namespace fusewright
