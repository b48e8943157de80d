#pragma once

#include <vector>

#include "passes/target.h"
#include "schedule/program.h"

namespace fusewright {

// Schedules for a group that has a contraction, the most promising first. There may be none.
std::vector<Candidate> skinny_candidates(const Group& group, const Target& target);

// Where each part lies in a block's shared memory on a GPU, in bytes.
struct SkinnySharedMemory {
  int64_t table;
  int64_t activations;
  int64_t activation_stride;  // In elements, padded so that rows start in different banks.
  int64_t partial_sums;
  int64_t total;

  explicit SkinnySharedMemory(const SkinnyProgram& program);
};

}  // namespace fusewright
