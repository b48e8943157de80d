// check_cuda_on_host MODEL.pt2 NVRTC_LIBRARY HOST_TWINS.h CANDIDATES_PER_GROUP [CAPABILITY]
//
// Emits CUDA for a model with no GPU, compiles it for sm_80 and sm_90a, and runs the same text on the host
// under the address and alignment sanitizers. Each candidate is checked as the tuner would check it.

#include <algorithm>
#include <random>

#include "base/error.h"
#include "emit/plan_builder.h"
#include "host_device.h"
#include "import/pt2/importer.h"
#include "loop_check.h"
#include "passes/passes.h"
#include "schedule/candidates.h"
#include "support/parallel.h"
#include "support/scratch.h"
#include "tune/bench.h"

namespace fusewright {
namespace {

struct GroupCheck {
  Reference reference;
  std::vector<std::pair<std::string, Plan>> candidates;
};

int check(const Path& model, const std::string& nvrtc_path, const Path& twins, size_t per_group,
          int capability) {
  // A card of few multiprocessors, so that small tensors get the schedules that large ones would.
  Target target = Target::of(
      GpuFacts{.capability = capability, .multiprocessors = 2, .max_shared_bytes_per_block = 227 << 10});
  target.largest_cluster = std::min(target.largest_cluster, 4);
  Graph graph = pt2::import_program(pt2::read_program(model), {false, target.longest_whole_row(), false, true,
                                                               false, loop_kernels(target), true});
  const std::vector<Region> regions = run_passes(graph, {target});
  std::vector<int64_t> sizes;
  for (const SizeSymbol& symbol : graph.symbols) sizes.push_back((symbol.range.low + symbol.range.high) / 2);

  std::mt19937 random(1);
  Batch batch;
  std::vector<GroupCheck> checks;
  for (const Region& region : regions) {
    const Group* group = std::get_if<Group>(&region.work);
    if (group == nullptr || group->sweeps.rows == 0) continue;
    GroupCheck& each = checks.emplace_back(reference_for(*group, "sm_90a", graph.symbols, sizes));
    std::vector<Candidate> candidates = candidates_for(*group, target);
    std::shuffle(candidates.begin(), candidates.end(), random);
    // Those with a knob that most lack are always among the chosen.
    const auto unusual = std::ranges::find_if(candidates, [](const Candidate& candidate) {
      return candidate.name.find("cluster") != std::string::npos ||
             candidate.name.find("tiles=") != std::string::npos;
    });
    if (unusual != candidates.end()) std::iter_swap(candidates.begin(), unusual);
    candidates.resize(std::min(candidates.size(), per_group));
    for (const Candidate& candidate : candidates)
      each.candidates.emplace_back(candidate.name, plan_for_candidate(candidate, "sm_90a", graph.symbols));
    batch.add(each.reference.plain);
    batch.add(each.reference.exact);
    for (auto& [name, plan] : each.candidates) batch.add(plan);
  }

  std::vector<LoopCheck> loops;
  for (const Node& node : graph.nodes) {
    if (is_recurrence(node)) batch.add(loops.emplace_back(graph, node, target, sizes).plan);
  }

  const ScratchFolder scratch;
  const Nvrtc nvrtc(nvrtc_path);
  parallel_for_each(3, [&](size_t job) {
    if (job == 0) return batch.build_for_host(twins, scratch / "kernels.so");
    nvrtc.compile(batch.cuda(job == 2), job == 1 ? "sm_80" : "sm_90a");
  });

  ShimDevice device;
  const CpuComparer comparer;
  const PlanCompiler built = [&](const Plan& plan) {
    return std::vector<std::string>(plan.kernels.size(), scratch / "kernels.so");
  };
  int faults = 0;
  for (const GroupCheck& each : checks) {
    Bench bench(device, comparer, built, each.reference);
    for (const auto& [name, plan] : each.candidates) {
      std::string fault;
      bench.check(plan, fault);
      fmt::print("{}: {} for {}\n", fault.empty() ? "right" : "WRONG, " + fault, name,
                 each.reference.plain.buffers[each.reference.ranges.size() - 1].name);
      faults += fault.empty() ? 0 : 1;
    }
  }
  for (const LoopCheck& loop : loops) faults += loop.is_right(device, built(loop.plan)) ? 0 : 1;
  return faults == 0 ? 0 : 1;
}

}  // namespace
}  // namespace fusewright

int main(int count, char** arguments) {
  try {
    FUSEWRIGHT_CHECK(count == 5 || count == 6, "see the top of check_cuda_on_host.cpp for its arguments");
    return fusewright::check(arguments[1], arguments[2], arguments[3], std::stoul(arguments[4]),
                             count == 6 ? std::stoi(arguments[5]) : 90);
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
