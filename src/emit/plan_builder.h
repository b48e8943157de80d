#pragma once

#include <map>
#include <string>
#include <vector>

#include "plan/plan.h"
#include "schedule/program.h"

namespace fusewright {

Size size_from(Expr size);
std::vector<Size> sizes_from(const Shape& shape);

// Adds candidates' kernels, buffers and steps to a plan.
class PlanBuilder {
 public:
  PlanBuilder(std::string architecture, const std::vector<SizeSymbol>& symbols);

  struct Placement {
    std::vector<int> buffers;  // Of the group's own slots.
    std::vector<Origin> origins;
    bool prepares_weights = false;
    std::string identity;  // Candidates that have the same one share their kernels.
  };

  // Gives the names of the kernels that it runs at each call.
  std::vector<std::string> add(const Candidate& candidate, Placement placement);

  int add_buffer(Buffer buffer);
  Plan& plan() { return plan_; }

 private:
  Step emit_step(const Program& program, const Candidate& candidate, const Placement& placement,
                 bool packs_weights);

  Plan plan_;
  std::map<std::string, std::vector<Step>> emitted_;  // With slots in place of buffers.
};

// A plan that runs one candidate alone. Its buffers are the candidate's slots.
Plan plan_for_candidate(const Candidate& candidate, const std::string& architecture,
                        const std::vector<SizeSymbol>& symbols);

}  // namespace fusewright
