#pragma once

#include <memory>
#include <vector>

#include "measure/comparison.h"
#include "runtime/executor.h"
#include "schedule/program.h"
#include "toolchain/plan_compiler.h"

namespace fusewright {

// What a group's candidates are checked against. The plans' first buffers are the group's slots.
struct Reference {
  Plan plain;
  Plan exact;                    // The plain schedule in float64.
  std::vector<Interval> ranges;  // Of each slot's values.
  bool wants_positive_inputs = false;
  std::vector<int64_t> symbols;
  double allowance = 0;  // See Compared.
};

Reference reference_for(const Group& group, const std::string& architecture,
                        const std::vector<SizeSymbol>& symbols, const std::vector<int64_t>& sizes);

// Holds random inputs for one group and the reference's results on them.
class Bench {
 public:
  Bench(Device& device, const Comparer& comparer, PlanCompiler compile, const Reference& reference);

  // Prepares and runs a candidate. Gives its executor, and why its results are wrong if they are.
  std::unique_ptr<Executor> check(const Plan& candidate, std::string& fault);

 private:
  std::unique_ptr<Executor> run_once(const Plan& plan);

  Device& device_;
  const Comparer& comparer_;
  PlanCompiler compile_;
  std::vector<int64_t> symbols_;
  double allowance_;
  std::vector<Device::Memory> inputs_;
  std::unique_ptr<Executor> plain_;
  std::unique_ptr<Executor> exact_;
};

}  // namespace fusewright
