// check_triton_compiles MODEL.pt2 TARGET EVERY
//
// Compiles every EVERY-th of a model's Triton kernels for a card that need not be present, such as cuda:90 or
// hip:gfx942, as the tuner does.

#include "base/error.h"
#include "emit/plan_builder.h"
#include "import/pt2/importer.h"
#include "passes/passes.h"
#include "schedule/candidates.h"
#include "support/parallel.h"
#include "tune/triton_compiler.h"

namespace fusewright {
namespace {

void compile_kernels(const Path& model, const TritonCompiler& compiler, size_t every) {
  const Target target = Target::of(GpuFacts{.multiprocessors = 2}).through_triton();
  Graph graph = pt2::import_program(pt2::read_program(model), {false});
  const std::vector<Region> regions = run_passes(graph, {target});
  parallel_for_each(regions.size() / every, [&](size_t each) {
    const std::vector<Candidate> candidates =
        candidates_for(std::get<Group>(regions[each * every].work), target);
    Plan plan = plan_for_candidate(candidates[each % candidates.size()], "triton", graph.symbols);
    for (const std::string& binary : compiler.compile(plan))
      FUSEWRIGHT_CHECK(binary.starts_with("\177ELF"), "{} did not become a binary", plan.kernels.back().name);
    fmt::print("compiled: {}\n", plan.kernels.back().name);
  });
}

}  // namespace
}  // namespace fusewright

int main(int count, char** arguments) {
  try {
    FUSEWRIGHT_CHECK(count == 4, "see the top of check_triton_compiles.cpp for its arguments");
    fusewright::compile_kernels(arguments[1], {"", arguments[2]}, std::stoul(arguments[3]));
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
