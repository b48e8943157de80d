#pragma once

#include <vector>

#include "passes/target.h"
#include "schedule/program.h"

namespace fusewright {

// For a group that is an attention, the most promising first. There is always one.
std::vector<Candidate> attention_candidates(const Group& group, const Target& target);

Candidate plain_attention(const Group& group);

}  // namespace fusewright
