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

std::vector<KernelTrials> own_trials(const Options& options) {
  GpuFacts gpu = options.only_compiles ? kH100 : gpu_with_ordinal(0);
  const std::string architecture = cuda_architecture(gpu.capability);
  if (options.takes_mma) gpu.capability = 80;
  Target target = Target::of(gpu);
  if (options.checks) target.cheap_bytes = 0;  // Small models are then fused as large ones are.
  std::vector<KernelTrials> all;
  for (const std::string& model : options.models) {
    std::ranges::move(trials_for(model, target, architecture, options.most, options.checks),
                      std::back_inserter(all));
  }
  return share_of(all, options.share.first, options.share.second);
}

// Fills the cache ahead of the GPU.
class CompilingAhead {
 public:
  CompilingAhead(const std::vector<KernelTrials>& all, const PlanCompiler& compile) {
    for (const KernelTrials& trials : all) {
      plans_.insert(plans_.end(), {&trials.reference.plain, &trials.reference.exact});
      for (const auto& [name, plan] : trials.candidates) plans_.push_back(&plan);
    }
    for (const Plan* plan : plans_) refusals_[plan];
    work_ = std::async(std::launch::async, [this, &compile] {
      parallel_for_each(plans_.size(), [&](size_t each) {
        std::promise<std::string>& refusal = refusals_.at(plans_[each]);
        try {
          compile(*plans_[each]);
          refusal.set_value("");
        } catch (const std::exception& error) {
          refusal.set_value(error.what());
        }
      });
    });
  }

  // Waits for a plan, once. Empty if it compiled.
  std::string refusal_of(const Plan& plan) { return refusals_.at(&plan).get_future().get(); }

 private:
  std::vector<const Plan*> plans_;
  std::map<const Plan*, std::promise<std::string>> refusals_;
  std::future<void> work_;
};

std::string time_of(Executor& executor, Timer& timer) {
  const Timing timing =
      timer.time([&] { executor.run(); }, {.warm_up_runs = 0, .min_runs = 3, .max_runs = 3});
  const auto duration = [](const Activity& kernel) { return fmt::format("{:.0f}", kernel.duration_us); };
  return fmt::format("{:.1f} us ({})", timing.median_us(), join(timing.activities, " ", duration));
}

// False if a candidate did not compile or was wrong.
bool run(const Options& options) {
  const std::vector<KernelTrials> all = own_trials(options);
  const PlanCompiler compile = cuda_plan_compiler(options.nvrtc);
  CompilingAhead ahead(all, compile);
  const Instruments instruments =
      options.only_compiles ? Instruments() : open_instruments(0, {options.nvrtc, options.cupti});
  const std::unique_ptr<Device> device = options.only_compiles ? nullptr : gpu_device(0);
  bool are_right = true;
  for (const KernelTrials& trials : all) {
    fmt::print("{}, {} times\n", trials.title, trials.uses);
    for (const Plan* plan : {&trials.reference.plain, &trials.reference.exact}) {
      if (const std::string refusal = ahead.refusal_of(*plan); !refusal.empty())
        throw internal_error("{}", refusal);
    }
    std::optional<Bench> bench;
    if (device) bench.emplace(*device, *instruments.comparer, compile, trials.reference);
    for (const auto& [name, plan] : trials.candidates) {
      fmt::print("  {}: ", name);
      std::fflush(stdout);
      std::string fault = last_lines(ahead.refusal_of(plan), 3), outcome = "compiles";
      if (bench && fault.empty()) {
        const std::unique_ptr<Executor> executor = bench->check(plan, fault);
        if (!options.checks) fault.clear();  // There was no reference to compare with.
        outcome = options.checks ? "right" : time_of(*executor, *instruments.timer);
      }
      fmt::print("{}\n", fault.empty() ? outcome : "WRONG, " + fault);
      are_right &= fault.empty();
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
