// Times the candidates of each of some models' kernels on the first GPU, in the order that they were
// proposed, which shows how good the estimates are. With --check and under compute-sanitizer, it checks every
// schedule.

#include <CLI/CLI.hpp>

#include <future>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "emit/plan_builder.h"
#include "h100.h"
#include "import/pt2/importer.h"
#include "measure/instruments.h"
#include "passes/passes.h"
#include "pipeline/tracing.h"
#include "schedule/candidates.h"
#include "support/parallel.h"
#include "tune/bench.h"

namespace fusewright {
namespace {

constexpr size_t kCandidatesDealtAtOnce = 8;

struct Options {
  std::vector<std::string> models;
  std::string nvrtc, cupti;
  bool checks = false, takes_mma = false, only_compiles = false;
  size_t most = SIZE_MAX;
  std::pair<size_t, size_t> share = {0, 1};
};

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

// The sanitizer works on one core, so several processes divide the candidates among them.
std::vector<KernelTrials> share_of(const std::vector<KernelTrials>& all, size_t share, size_t shares) {
  std::vector<KernelTrials> own;
  size_t dealt = 0;
  for (const KernelTrials& trials : all) {
    KernelTrials part{trials.title, trials.reference, {}, trials.uses};
    for (size_t each = 0; each < trials.candidates.size(); ++each) {
      dealt += each % kCandidatesDealtAtOnce == 0;
      if (dealt % shares == share) part.candidates.push_back(trials.candidates[each]);
    }
    if (!part.candidates.empty()) own.push_back(std::move(part));
  }
  return own;
}

// False if a candidate did not compile or was wrong.
bool run(const Options& options) {
  const bool checks = options.checks;
  GpuFacts gpu = options.only_compiles ? kH100 : gpu_with_ordinal(0);
  const std::string architecture = cuda_architecture(gpu.capability);
  if (options.takes_mma) gpu.capability = 80;
  Target target = Target::of(gpu);
  if (checks) target.cheap_bytes = 0;  // Small models are then fused as large ones are.
  std::vector<KernelTrials> all;
  for (const std::string& model : options.models)
    std::ranges::move(trials_for(model, target, architecture, options.most, checks), std::back_inserter(all));
  all = share_of(all, options.share.first, options.share.second);
  std::vector<const Plan*> plans;
  for (const KernelTrials& trials : all) {
    plans.insert(plans.end(), {&trials.reference.plain, &trials.reference.exact});
    for (const auto& [name, plan] : trials.candidates) plans.push_back(&plan);
  }
  const PlanCompiler compile = cuda_plan_compiler(options.nvrtc);
  if (options.only_compiles) {
    fmt::print("{} candidates of {} kernels\n", plans.size() - 2 * all.size(), all.size());
    std::fflush(stdout);
    parallel_for_each(plans.size(), [&](size_t each) { compile(*plans[each]); });
    return true;
  }
  // The compiler fills the cache ahead of the GPU.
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

  const Instruments instruments = open_instruments(0, {options.nvrtc, options.cupti});
  const std::unique_ptr<Device> device = gpu_device(0);
  auto next = compiled.begin();
  bool are_right = true;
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
        are_right = false;
        continue;
      }
      std::string fault;
      const std::unique_ptr<Executor> executor = bench.check(plan, fault);
      if (checks) {
        are_right &= fault.empty();
        fmt::print("{}\n", fault.empty() ? "right" : "WRONG, " + fault);
        continue;
      }
      const Timing timing = instruments.timer->time([&] { executor->run(); },
                                                    {.warm_up_runs = 0, .min_runs = 3, .max_runs = 3});
      const auto duration = [](const Activity& kernel) { return fmt::format("{:.0f}", kernel.duration_us); };
      fmt::print("{:.1f} us ({})\n", timing.median_us(), join(timing.activities, " ", duration));
    }
  }
  return are_right;
}

}  // namespace
}  // namespace fusewright

int main(int count, char** arguments) {
  try {
    fusewright::Options options;
    CLI::App app("Time or check the candidates of models' kernels");
    app.add_option("models", options.models, "Archives from `fusewright export`")->required();
    app.add_option("--nvrtc", options.nvrtc, "NVRTC's library")->required();
    app.add_option("--cupti", options.cupti, "CUPTI's library");
    app.add_flag("--check", options.checks, "Check them as the tuner would, however much memory they take");
    app.add_flag("--mma", options.takes_mma, "Take the schedules of cards before Hopper");
    app.add_flag("--compile-only", options.only_compiles, "Fill the cache for an H100, which needs no GPU");
    app.add_option("--most", options.most, "Take only each kernel's first candidates");
    app.add_option("--share", options.share, "Take one share, counted from 0, of so many");
    CLI11_PARSE(app, count, arguments);
    FUSEWRIGHT_CHECK(options.share.first < options.share.second, "there is no such share");
    return fusewright::run(options) ? 0 : 1;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
