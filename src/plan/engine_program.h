#pragma once

// A plan together with what an engine's callers see of it. Its JSON form is part of the engine format, whose
// version is kEngineVersion in runtime/manifest.h.

#include <string>
#include <vector>

#include "plan/plan.h"

namespace fusewright {

struct EngineOutput {
  std::string name;
  int output = 0;  // In Plan::outputs.
  bool is_tap = false;
};

// A symbol that depends on the data, such as the rows of a strided sparse convolution. The host reads it from
// the first int64 of a buffer, as soon as that has been written.
struct EngineCount {
  int symbol = 0;
  int buffer = 0;
  std::string overflow;  // What to say if it is above the symbol's bound.
};

struct EngineProgram {
  Plan plan;
  std::vector<int> inputs;  // Buffers, in the model's order.
  std::vector<EngineOutput> outputs;
  std::vector<EngineCount> counts;
  int checks_buffer = -1;                 // Holds a bool for each check.
  std::vector<std::string> checks;        // What to say if it is false.
  std::vector<std::string> layers;        // What each step of a run computes.
  std::vector<std::string> kernel_files;  // One per kernel; several may share a file.
  std::vector<int64_t> weight_offsets;    // One per buffer: where it is in the weights file, or -1.
};

Json engine_program_to_json(const EngineProgram& program);
EngineProgram engine_program_from_json(const Json& json);

}  // namespace fusewright
