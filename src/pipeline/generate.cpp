#include "pipeline/generate.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "import/pt2/importer.h"
#include "ir/printer.h"
#include "package/python_module.h"
#include "passes/passes.h"
#include "pipeline/generate_report.h"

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

std::vector<Region> compile_to_regions(Graph& graph, const Target& target, const GenerateOptions& options) {
  PassOptions passes{target, options.precision == "ieee"};
  int dumped = 0;
  const auto dump = [&](std::string_view stage, const std::string& text) {
    write_file(*options.dump_folder / fmt::format("{:02}-{}.txt", dumped++, stage), text);
  };
  if (options.dump_folder)
    passes.after_each = [&](std::string_view stage, const Graph& now) { dump(stage, to_string(now)); };
  std::vector<Region> regions = run_passes(graph, passes);
  if (!options.dump_folder) return regions;
  dump("fusion", join(regions, "\n", [](const Region& region) {
         const Group* group = std::get_if<Group>(&region.work);
         return (region.prepares_weights ? "once: " : "") +
                (group != nullptr ? to_string(*group)
                                  : "call " + std::get<Node>(region.work).call.target + "\n");
       }));
  return regions;
}

}  // namespace

Json generate(const GenerateOptions& options, Progress& progress) {
  const Stopwatch watch;
  ModelSource source(options.model, options.trace);
  check_outputs(options);
  TuningRecords records(options.tuning_file);
  const std::optional<GpuFacts> gpu = chosen_gpu(options);
  const Target target = target_for(gpu, options.backend == "triton");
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
    baseline.emplace().send("generating.racing.get_ready",
                            {{"source", source.for_host()}, {"device", device}});
  if (!gpu) host.call("machine.keep_freed_memory", {});
  const Json torch = host.call("machine.pytorch", {});
  if (gpu && torch["gpus"] == 0)
    throw environment_error("PyTorch {} sees no GPU. Run `fusewright doctor`, or use --backend cpu.",
                            torch["version"].get<std::string>());
  if (target.is_triton && torch["triton"].get<std::string>().empty())
    throw environment_error("--backend triton needs Triton. Run `pip install triton`.");
  const pt2::Program& program = source.trace(host);

  progress.stage("Compiling");
  Graph graph = pt2::import_program(program, {options.trace.may_call_library, target.longest_whole_row()});
  const std::vector<Region> regions = compile_to_regions(graph, target, options);

  progress.stage("Tuning");
  TunerOptions tuner{target,
                     architecture,
                     {gpu ? std::optional(gpu->ordinal) : std::nullopt,
                      {torch["nvrtc"], torch["cupti"]},
                      {torch["triton"], fmt::format("cuda:{}", target.capability)}},
                     graph.symbols,
                     source.example_sizes(),
                     is_interpreted ? 0 : options.budget_seconds};
  if (baseline) tuner.quietly = std::bind_front(&PythonHost::paused_during, &*baseline);
  const std::vector<Tuned> tuned = tune(groups_to_tune(regions), tuner, records, progress);
  records.save();
  const Assembly assembly = assemble(graph, regions, tuned, target, architecture);

  progress.stage("Checking the module against the model");
  const ScratchFolder staging;
  const Path weights = Path(options.output).replace_extension(".weights.pt");
  const std::string module = python_module(program, assembly.plan, {target.name, weights.filename()});
  write_file(staging / "module.py", module);
  if (options.dump_folder) write_file(*options.dump_folder / "module.py", module);
  if (source.is_foreign())
    std::filesystem::create_symlink(source.weights(), staging.path() / weights.filename());
  const bool writes_state = std::ranges::any_of(
      graph.outputs, [](const GraphOutput& output) { return output.updates.has_value(); });
  GenerateFindings findings{options, assembly, gpu, torch, source.example_sizes(), source.is_foreign()};
  findings.checks = host.call("generating.checking.check_module", {{"source", source.for_host()},
                                                                   {"device", device},
                                                                   {"module", staging / "module.py"},
                                                                   {"writes_state", writes_state},
                                                                   {"sizes", source.free_sizes()}});

  if (findings.passed() && baseline) {
    progress.stage("Timing it beside eager and torch.compile");
    baseline->receive();
    findings.race =
        baseline->call("generating.racing.time_module",
                       {{"module", staging / "module.py"}, {"least_bytes", findings.least_bytes()}});
  }
  if (findings.passed()) {
    if (source.is_foreign()) write_file(weights, MappedFile(source.weights()).bytes());
    write_file(options.output, module);
  }
  Json report = generate_report(findings, watch.seconds());
  if (options.report) write_file(*options.report, dump_json(report, 2) + "\n");
  return report;
}

}  // namespace fusewright
