#pragma once

#include <optional>
#include <string>

#include "passes/algebra/algebra.h"
#include "pipeline/assembly.h"
#include "pipeline/generate.h"
#include "pipeline/size_cases.h"

namespace fusewright {

struct CompiledCase {
  SizeCase sizes;
  Graph graph;
  std::vector<Region> regions;
  std::vector<Tuned> tuned;
  Assembly assembly;
  std::vector<AlgebraicRewrite> rewrites;
};

struct GenerateFindings {
  const GenerateOptions& options;
  const std::vector<CompiledCase>& cases;
  const Plan& plan;  // All the cases together.
  std::optional<GpuFacts> gpu;
  Json torch;
  std::vector<int64_t> sizes;
  bool is_foreign = false;
  Json checks;  // These two come from the Python host. There is no race if the module was not timed.
  Json race;

  const CompiledCase& example_case() const;  // That which serves `sizes`.
  const Assembly& assembly() const { return example_case().assembly; }
  bool passed() const;
  // What any implementation must move: the inputs and weights that are read, and the outputs.
  int64_t least_bytes() const;
};

// docs/generating.md describes the fields.
Json generate_report(const GenerateFindings& findings, double seconds);

// The report for people. `explains` adds what each kernel fuses, and why it is not part of the one before.
std::string generate_summary(const Json& report, bool explains);

}  // namespace fusewright
