#pragma once

#include <optional>
#include <string>

#include "pipeline/assembly.h"
#include "pipeline/generate.h"

namespace fusewright {

struct GenerateFindings {
  const GenerateOptions& options;
  const Assembly& assembly;
  std::optional<GpuFacts> gpu;
  Json torch;
  std::vector<int64_t> sizes;
  bool is_foreign = false;
  Json checks;  // These two come from the Python host. There is no race if the module was not timed.
  Json race;

  bool passed() const;
  // What any implementation must move: the inputs and weights that are read, and the outputs.
  int64_t least_bytes() const;
};

// docs/generating.md describes the fields.
Json generate_report(const GenerateFindings& findings, double seconds);

// The report for people. `explains` adds what each kernel fuses, and why it is not part of the one before.
std::string generate_summary(const Json& report, bool explains);

}  // namespace fusewright
