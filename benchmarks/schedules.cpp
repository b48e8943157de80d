// time_schedules NVRTC_LIBRARY CUPTI_LIBRARY check|check-mma|time MOST_CANDIDATES MODEL.pt2...
//
// Times the candidates of each of the models' kernels on the first GPU, in the order that they were proposed,
// which shows how good the estimates are. `check` also checks them as the tuner would, however much memory
// they take. `check-mma` takes the schedules of cards before Hopper. Run it under compute-sanitizer to check
// every schedule there.

#include <future>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "emit/plan_builder.h"
#include "import/pt2/importer.h"
#include "measure/instruments.h"
#include "passes/passes.h"
#include "pipeline/tracing.h"
#include "schedule/candidates.h"
#include "support/parallel.h"
#include "tune/bench.h"

namespace fusewright {
namespace {

struct KernelTrials {
  std::string title;
  Reference reference;
  std::vector<std::pair<std::string, Plan>> candidates;
  int uses = 1;
};

std::vector<KernelTrials> trials_for(const Path& model, const Target& target, const std::string& architecture,
                                     size_t most, bool checks) {
  const pt2::Program program = pt2::read_program(model);
  Graph graph = pt2::import_program(program, {.may_call_library = false,
                                              .longest_whole_row = target.longest_whole_row(),
                                              .outruns_libraries = true,
                                              .convolves_in_tf32 = true,
                                              .draws_as_cuda_does = true});
  const auto peak_bytes = checks ? std::nullopt : eager_peak_bytes(program);
  std::vector<KernelTrials> all;
  std::map<std::string, size_t> kinds;
  for (const Region& region : run_passes(graph, {.target = target, .peak_bytes = peak_bytes})) {
    const Group* group = std::get_if<Group>(&region.work);
    if (group == nullptr || region.prepares_weights) continue;
    const auto [kind, is_new] = kinds.emplace(to_string(*group, false), all.size());
    if (!is_new) {
      ++all[kind->second].uses;
      continue;
    }
    KernelTrials& trials =
        all.emplace_back(fmt::format("{} {} {} by {}, {} MB", model.stem().string(), group->origins.back().op,
                                     group->sweeps.rows->range.high, group->sweeps.columns->range.high,
                                     group->bytes() / 1'000'000),
                         reference_for(*group, architecture, {}, {}));
    if (!checks) trials.reference.plain.run = trials.reference.exact.run = {};
    if (!checks) trials.reference.plain.kernels = trials.reference.exact.kernels = {};
    for (const Candidate& candidate : candidates_for(*group, target)) {
      if (trials.candidates.size() < most)
        trials.candidates.emplace_back(candidate.name, plan_for_candidate(candidate, architecture, {}));
    }
  }
  return all;
}

void run(const std::vector<std::string>& arguments) {
  const bool checks = arguments[2] != "time";
  GpuFacts gpu = gpu_with_ordinal(0);
  const std::string architecture = cuda_architecture(gpu.capability);
  if (arguments[2] == "check-mma") gpu.capability = 80;
  Target target = Target::of(gpu);
  if (checks) target.cheap_bytes = 0;  // Small models are then fused as large ones are.
  std::vector<KernelTrials> all;
  for (size_t each = 4; each < arguments.size(); ++each) {
    for (KernelTrials& trials :
         trials_for(arguments[each], target, architecture, std::stoul(arguments[3]), checks))
      all.push_back(std::move(trials));
  }
  std::vector<const Plan*> plans;
  for (const KernelTrials& trials : all) {
    plans.insert(plans.end(), {&trials.reference.plain, &trials.reference.exact});
    for (const auto& [name, plan] : trials.candidates) plans.push_back(&plan);
  }
  // The compiler fills the cache ahead of the GPU.
  const PlanCompiler compile = cuda_plan_compiler(arguments[0]);
  std::vector<std::promise<void>> compiled(plans.size());
  const auto compiling = std::async(std::launch::async, [&] {
    parallel_for_each(plans.size(), [&](size_t each) {
      try {
        compile(*plans[each]);
        compiled[each].set_value();
      } catch (...) {
        compiled[each].set_exception(std::current_exception());
      }
    });
  });

  const Instruments instruments = open_instruments(0, {arguments[0], arguments[1]});
  const std::unique_ptr<Device> device = gpu_device(0);
  auto next = compiled.begin();
  for (const KernelTrials& trials : all) {
    fmt::print("{}, {} times\n", trials.title, trials.uses);
    for (int each = 0; each < 2; ++each) next++->get_future().get();
    Bench bench(*device, *instruments.comparer, compile, trials.reference);
    for (const auto& [name, plan] : trials.candidates) {
      fmt::print("  {}: ", name);
      std::fflush(stdout);
      try {
        next++->get_future().get();
      } catch (const Error& error) {
        fmt::print("{:.300}\n", error.what());
        continue;
      }
      std::string fault;
      const std::unique_ptr<Executor> executor = bench.check(plan, fault);
      if (checks) {
        fmt::print("{}\n", fault.empty() ? "right" : "WRONG, " + fault);
        continue;
      }
      const Timing timing = instruments.timer->time([&] { executor->run(); },
                                                    {.warm_up_runs = 0, .min_runs = 3, .max_runs = 3});
      const auto duration = [](const Activity& kernel) { return fmt::format("{:.0f}", kernel.duration_us); };
      fmt::print("{:.1f} us ({})\n", timing.median_us(), join(timing.activities, " ", duration));
    }
  }
}

}  // namespace
}  // namespace fusewright

int main(int count, char** arguments) {
  try {
    FUSEWRIGHT_CHECK(count > 5, "see the top of benchmarks/schedules.cpp for its arguments");
    fusewright::run({arguments + 1, arguments + count});
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
