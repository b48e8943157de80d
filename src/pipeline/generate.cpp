#include "pipeline/generate.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "import/pt2/importer.h"
#include "import/pt2/narrowing.h"
#include "ir/printer.h"
#include "package/python_module.h"
#include "passes/passes.h"
#include "pipeline/generate_report.h"
#include "schedule/time_loops.h"
#include "tune/refusals.h"

namespace fusewright {
namespace {

std::optional<GpuFacts> chosen_gpu(const GenerateOptions& options) {
  const bool needs_one = options.backend == "cuda" || options.gpu;
  if (options.backend == "cpu" || (!needs_one && gpu_facts().empty())) return std::nullopt;
  GpuFacts gpu = gpu_with_ordinal(options.gpu.value_or(0));
  if (gpu.capability >= kOldestCapability) return gpu;
  if (!needs_one) return std::nullopt;
  throw environment_error("{} is older than Ampere (sm_80). Use --backend cpu.", gpu.name);
}

// Without a card, Triton's tiles are chosen for a typical one.
Target target_for(const std::optional<GpuFacts>& gpu, bool is_triton) {
  if (!is_triton) return gpu ? Target::of(*gpu) : Target::of(cpu_facts());
  GpuFacts typical{.name = "a machine without an NVIDIA GPU", .multiprocessors = 108};
  typical.memory_bytes_per_second = 2e12;
  return Target::of(gpu.value_or(typical)).through_triton();
}

// Triton's interpreter is checked against a CPU, so it gets TF32 only on request.
Tf32Freedom tf32_freedom(const GenerateOptions& options, const ModelSource& source, const Target& target,
                         bool has_gpu) {
  if (options.precision == "match" && has_gpu) return source.tf32();
  const bool is_allowed = options.precision == "tf32" && target.is_gpu;
  return {is_allowed, is_allowed};
}

void check_outputs(const GenerateOptions& options) {
  std::vector<Path> taken = {std::filesystem::weakly_canonical(options.model)};
  for (const std::optional<Path>& output :
       {std::optional(options.output), options.report, options.tuning_file}) {
    if (!output) continue;
    check_writable(*output);
    if (std::ranges::count(taken, std::filesystem::weakly_canonical(*output)) > 0) {
      throw input_error("{} is named twice, and would be overwritten. Give each file its own name.",
                        output->string());
    }
    taken.push_back(std::filesystem::weakly_canonical(*output));
  }
}

std::vector<Region> compile_to_regions(CompiledCase& compiled, const Target& target,
                                       const GenerateOptions& options, std::optional<int64_t> peak_bytes,
                                       std::string_view suffix) {
  PassOptions passes{target, options.keeps_roundings()};
  passes.peak_bytes = peak_bytes;
  passes.rewrites = &compiled.rewrites;
  int dumped = 0;
  const auto dump = [&](std::string_view stage, const std::string& text) {
    write_file(*options.dump_folder / fmt::format("{:02}-{}{}.txt", dumped++, stage, suffix), text);
  };
  if (options.dump_folder)
    passes.after_each = [&](std::string_view stage, const Graph& now) { dump(stage, to_string(now)); };
  std::vector<Region> regions = run_passes(compiled.graph, passes);
  if (!options.dump_folder) return regions;
  dump("fusion", join(regions, "\n", [](const Region& region) {
         const Group* group = std::get_if<Group>(&region.work);
         return (region.prepares_weights ? "once: " : "") +
                (group != nullptr ? to_string(*group)
                                  : "call " + std::get<Node>(region.work).call.target + "\n");
       }));
  return regions;
}

std::vector<CompiledCase> compile_cases(const pt2::Program& program, const std::vector<int64_t>& example,
                                        const Target& target, const GenerateOptions& options,
                                        Tf32Freedom tf32) {
  const std::vector<SizeCase> all = size_cases(program, example);
  const auto peak_bytes = options.peak_memory != "any" ? eager_peak_bytes(program) : std::nullopt;
  std::vector<CompiledCase> cases;
  for (const SizeCase& sizes : all) {
    CompiledCase& each = cases.emplace_back(CompiledCase{sizes});
    each.graph = pt2::import_program(
        pt2::narrowed(program, sizes.limits),
        {options.may_call_library, target.longest_whole_row(),
         target.capability == 90 && !target.is_triton && !options.keeps_roundings(), tf32.convolutions,
         tf32.matmuls, loop_kernels(target), target.is_gpu && !target.is_triton});
    each.regions = compile_to_regions(each, target, options, peak_bytes,
                                      &sizes == &all.back() ? "" : fmt::format("-case{}", cases.size()));
  }
  return cases;
}

// Each case is checked where it was tuned and at its upper end, and the whole range at its lower end too.
Json sizes_to_check(const std::vector<CompiledCase>& cases, const std::vector<SizeSymbol>& symbols) {
  std::set<std::vector<int64_t>> points;
  for (const CompiledCase& each : cases) points.insert({each.sizes.tuned_at, each.sizes.limits});
  std::vector<int64_t> lows;
  for (const SizeSymbol& symbol : symbols) lows.push_back(symbol.range.low);
  points.insert(lows);
  Json named = Json::array();
  for (const std::vector<int64_t>& point : points) {
    Json& sizes = named.emplace_back(Json::object());
    for (size_t each = 0; each < point.size(); ++each) sizes[symbols[each].name] = point[each];
  }
  return named;
}

bool replace_refused(std::vector<CompiledCase>& cases, TunerOptions tuner, Progress& progress) {
  bool has_changed = false;
  for (CompiledCase& each : cases) {
    tuner.symbols = each.graph.symbols;
    if (!replace_refused_choices(groups_to_tune(each.regions), tuner, each.tuned, progress)) continue;
    each.assembly = assemble(each.graph, each.regions, each.tuned, tuner.target, tuner.architecture);
    has_changed = true;
  }
  return has_changed;
}

struct Module {
  Plan plan;  // All the cases together.
  std::string text;
};

Module module_for(const pt2::Program& program, const std::vector<CompiledCase>& cases, ModuleFacts facts) {
  Module module{cases.back().assembly.plan};
  for (size_t each = 0; each + 1 < cases.size(); ++each)
    facts.cases.push_back(add_case(module.plan, cases[each].assembly.plan));
  module.text = python_module(program, module.plan, facts);
  return module;
}

bool writes_state(const Plan& plan) {
  return std::ranges::any_of(plan.outputs, [](const PlanOutput& output) { return output.updates >= 0; });
}

// Only a module that is right is written.
Json attempt(const GenerateOptions& options, const Stopwatch& watch, Progress& progress) {
  ModelSource source(options.model, options.trace);
  if (options.falls_back && source.is_foreign())
    throw input_error("--fallback needs the model's source, which {} lacks", options.model.string());
  check_outputs(options);
  TuningRecords records(options.tuning_file);
  const std::optional<GpuFacts> gpu = chosen_gpu(options);
  Target target = target_for(gpu, options.backend == "triton");
  if (options.peak_memory == "least") target = target.sparing_memory();
  const bool is_interpreted = target.is_triton && !gpu;
  const std::string architecture = target.is_triton ? "triton"
                                   : gpu            ? cuda_architecture(gpu->capability)
                                                    : "cpu";
  const std::string device = gpu ? fmt::format("cuda:{}", gpu->ordinal) : "cpu";

  // torch.compile takes the longest, so the baseline starts at once, in a process of its own.
  progress.stage(fmt::format("Tracing {} for {}", options.model.filename().string(), target.name));
  PythonHost host({.environment = {{"TRITON_INTERPRET", is_interpreted ? "1" : "0"}}});
  std::optional<PythonHost> baseline;
  if (options.times_the_module && !is_interpreted)
    baseline.emplace().send(
        "generating.racing.get_ready",
        {{"source", source.for_host()}, {"device", device}, {"precision", options.precision}});
  if (!gpu) host.call("machine.keep_freed_memory", {});
  const Json torch = host.call("machine.pytorch", {});
  if (gpu && torch["gpus"] == 0)
    throw environment_error("PyTorch {} sees no GPU. Run `fusewright doctor`, or use --backend cpu.",
                            torch["version"].get<std::string>());
  if (target.is_triton && torch["triton"].get<std::string>().empty())
    throw environment_error("--backend triton needs Triton. Run `pip install triton`.");
  const pt2::Program& program = source.trace(host);

  progress.stage("Compiling");
  const Tf32Freedom tf32 = tf32_freedom(options, source, target, gpu.has_value());
  std::vector<CompiledCase> cases = compile_cases(program, source.example_sizes(), target, options, tf32);

  progress.stage("Tuning");
  TunerOptions tuner{target,
                     architecture,
                     {gpu ? std::optional(gpu->ordinal) : std::nullopt,
                      {torch["nvrtc"], torch["cupti"]},
                      {torch["triton"], fmt::format("cuda:{}", target.capability)}},
                     {},
                     {},
                     is_interpreted ? 0 : options.budget_seconds / static_cast<double>(cases.size())};
  tuner.with_device = options.with_device;
  if (baseline) tuner.quietly = std::bind_front(&PythonHost::paused_during, &*baseline);
  for (CompiledCase& each : cases) {
    tuner.symbols = each.graph.symbols;
    tuner.sizes = each.sizes.tuned_at;
    each.tuned = tune(groups_to_tune(each.regions), tuner, records, progress);
    each.assembly = assemble(each.graph, each.regions, each.tuned, target, architecture);
  }
  records.save();

  progress.stage("Checking the module against the model");
  const ScratchFolder staging;
  const Path weights = Path(options.output).replace_extension(".weights.pt");
  if (source.is_foreign())
    std::filesystem::create_symlink(source.weights(), staging.path() / weights.filename());
  ModuleFacts facts{target.name, weights.filename(), {}, options.falls_back};
  if (target.is_gpu && options.precision != "match") facts.library_precision = options.precision;
  Module module;
  const auto checked = [&] {
    module = module_for(program, cases, facts);
    write_file(staging / "module.py", module.text);
    if (options.dump_folder) write_file(*options.dump_folder / "module.py", module.text);
    if (!options.checks_the_module) return Json::array();
    return host.call("generating.checking.check_module", {{"source", source.for_host()},
                                                          {"device", device},
                                                          {"module", staging / "module.py"},
                                                          {"writes_state", writes_state(module.plan)},
                                                          {"sizes", source.free_sizes()},
                                                          {"points", sizes_to_check(cases, program.symbols)},
                                                          {"precision", options.precision},
                                                          {"takes_tf32", tf32.convolutions || tf32.matmuls}});
  };
  GenerateFindings findings{
      options, cases, module.plan, gpu, torch, source.example_sizes(), source.is_foreign()};
  findings.checks =
      again_if_mended(checked, [&] { return !is_interpreted && replace_refused(cases, tuner, progress); });

  if (findings.passed() && baseline) {
    progress.stage("Timing it beside eager and torch.compile");
    baseline->receive();
    findings.race =
        baseline->call("generating.racing.time_module",
                       {{"module", staging / "module.py"}, {"least_bytes", findings.least_bytes()}});
  }
  if (findings.passed()) {
    if (source.is_foreign()) write_file(weights, MappedFile(source.weights()).bytes());
    write_file(options.output, module.text);
  }
  return generate_report(findings, watch.seconds());
}

bool changes_arithmetic(const Json& report) {
  return !report["rewrites"].empty() || std::ranges::any_of(report["steps"], [](const Json& step) {
    const Json cores = step.value("tensor_cores", Json());
    return cores.is_string() && cores.get<std::string>().starts_with("split");
  });
}

}  // namespace

Json generate(const GenerateOptions& options, Progress& progress) {
  const Stopwatch watch;
  Json report = attempt(options, watch, progress);
  if (report["passed"] == false && !options.keeps_roundings() && changes_arithmetic(report)) {
    progress.note("That missed the bound on the error, so the model's own arithmetic is tried next.");
    GenerateOptions again = options;
    again.is_second_attempt = true;
    report = attempt(again, watch, progress);
  }
  if (options.report) write_file(*options.report, dump_json(report, 2) + "\n");
  return report;
}

}  // namespace fusewright
