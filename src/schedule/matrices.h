#pragma once

#include <vector>

#include "passes/target.h"
#include "schedule/program.h"

namespace fusewright {

// Register-tiled CPU schedules for a group that has a matrix form, the most promising first.
std::vector<Candidate> matrix_candidates(const Group& group, const Target& target);

// The group's stores, over the batch, m and n.
std::vector<Store> matrix_stores(const Group& group);

// If the left factor is a weight that lies in another order, has the candidate prepare a rounded copy, and
// the form read that. Says whether it did.
bool repack_left_factor(MatrixForm& form, Candidate& candidate, const Target& target);

}  // namespace fusewright
