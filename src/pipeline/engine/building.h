#pragma once

// From an imported model to the kernels and weights of an engine, by the stages that `generate` uses.

#include "import/onnx/importer.h"
#include "package/engine_archive.h"
#include "plan/engine_program.h"
#include "tune/tuner.h"

namespace fusewright {

struct EngineTarget {
  std::string arch_spec;  // "cuda-sm90-x86_64", "cpu-aarch64"
  Target target;
  std::string architecture;  // As a plan has it.
  TrialDevice device;
  bool is_present = true;  // Otherwise nothing can be tuned or run.
};

// With no `arch_spec`: this machine's GPU if it has one, or else its CPU.
EngineTarget engine_target(const std::optional<std::string>& arch_spec, std::optional<int> gpu);

struct BuiltEngine {
  EngineProgram program;
  std::vector<std::string> binaries;  // As Engine takes them.
  EngineFiles kernel_files;
  std::string weights;
};

BuiltEngine build_engine(onnx::ImportedModel model, const EngineTarget& target, double budget_seconds,
                         TuningRecords& records, Progress& progress);

}  // namespace fusewright
