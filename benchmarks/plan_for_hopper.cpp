// plan_for_hopper MODEL.pt2 [NVRTC_LIBRARY]
//
// Plans a model for an H100 as `generate --budget 0` would, with no GPU, and prints the plan's outline as
// JSON. Given NVRTC, it also compiles the kernels. benchmarks/plans.py runs it over a folder of models.

#include "base/error.h"
#include "base/json.h"
#include "h100.h"
#include "import/pt2/importer.h"
#include "passes/passes.h"
#include "pipeline/assembly.h"
#include "pipeline/tracing.h"
#include "runtime/arena.h"
#include "schedule/candidates.h"
#include "schedule/time_loops.h"
#include "tune/bench.h"

namespace fusewright {
namespace {

Json outline_of(const Assembly& assembly) {
  const Plan& plan = assembly.plan;
  Json steps = Json::array();
  for (const Step& step : plan.run) {
    Json& buffers =
        steps.emplace_back(Json{{"name", step.kernel < 0 ? step.call.target : plan.kernels[step.kernel].name},
                                {"is_call", step.kernel < 0}})["buffers"];
    for (const int buffer : step.buffers)
      buffers[plan.buffers[buffer].name] = largest_bytes(plan.buffers[buffer], plan);
  }
  Json schedules = Json::array();
  for (const Assembly::Part& part : assembly.parts) {
    if (part.tuned != nullptr) schedules.push_back(part.tuned->winner.name);
  }
  return {{"peak_bytes", peak_bytes(plan, plan.run)}, {"steps", steps}, {"schedules", schedules}};
}

void run(const std::vector<std::string>& arguments) {
  const Target target = Target::of(kH100);
  const pt2::Program program = pt2::read_program(arguments[0]);
  Graph graph = pt2::import_program(program, {.longest_whole_row = target.longest_whole_row(),
                                              .outruns_libraries = true,
                                              .convolves_in_tf32 = true,
                                              .loops = loop_kernels(target),
                                              .draws_as_cuda_does = true});
  const std::vector<Region> regions =
      run_passes(graph, {.target = target, .peak_bytes = eager_peak_bytes(program)});
  std::vector<Tuned> guesses;
  for (const Group* group : groups_to_tune(regions))
    guesses.push_back({candidates_for(*group, target).front(), to_string(*group, false)});
  const Assembly assembly = assemble(graph, regions, guesses, target, cuda_architecture(kH100.capability));
  if (arguments.size() > 1) cuda_plan_compiler(arguments[1])(assembly.plan);
  fmt::print("{}\n", dump_json(outline_of(assembly)));
}

}  // namespace
}  // namespace fusewright

int main(int count, char** arguments) {
  try {
    FUSEWRIGHT_CHECK(count > 1, "see the top of benchmarks/plan_for_hopper.cpp for its arguments");
    fusewright::run({arguments + 1, arguments + count});
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
