#include "commands/evaluate.h"

#include "base/error.h"
#include "base/text.h"
#include "commands/common_options.h"
#include "commands/generate.h"
#include "judge/evaluation.h"
#include "judge/evaluation_text.h"
#include "judge/kernel_template.h"
#include "judge/suite/summary.h"
#include "pipeline/suite.h"

namespace fusewright {
namespace {

std::vector<Option> with_judging_options(std::vector<Option> options) {
  options.insert(
      options.end(),
      {{.name = "defense",
        .kind = OptionKind::kFlag,
        .help = "Run the defenses against cheating kernels",
        .default_value = "true"},
       {.name = "bubblewrap",
        .kind = OptionKind::kFlag,
        .help = "Run the kernel inside bubblewrap, where that works",
        .from_settings = true,
        .default_value = "true"},
       {.name = "seed",
        .kind = OptionKind::kInteger,
        .help = "Replays a run's weights and inputs (default: a secret one, which the report gives)",
        .minimum = 0},
       {.name = "timeout",
        .kind = OptionKind::kNumber,
        .help = "How long the kernel may take to import, to construct, or for one call",
        .value_name = "SECONDS",
        .default_value = "300",
        .minimum = 0.1},
       {.name = "memory-limit",
        .kind = OptionKind::kNumber,
        .help = "How much host memory the kernel may take (default: half of the machine's)",
        .value_name = "GB",
        .minimum = 0.5},
       precision_option(),
       gpu_id_option(),
       config_option()});
  return options;
}

JudgingOptions judging_options(const Arguments& arguments) {
  JudgingOptions options{
      .device =
          local_device(arguments.has("gpu-id") ? std::optional(arguments.integer("gpu-id")) : std::nullopt),
      .mode = arguments.has("mode") ? arguments.text("mode") : "eval",
      .precision = arguments.text("precision"),
      .defense = arguments.flag("defense"),
      .bubblewrap = arguments.flag("bubblewrap"),
      .seed = arguments.has("seed") ? arguments.integer("seed") : secret_seed(),
      .limits = {.seconds = arguments.number("timeout"), .memory_bytes = usable_memory_bytes() / 2}};
  if (arguments.has("memory-limit")) {
    options.limits.memory_bytes = static_cast<int64_t>(1e9 * std::min(arguments.number("memory-limit"), 1e6));
  }
  for (const std::string& path : arguments.texts("include"))
    options.includes.push_back(std::filesystem::absolute(path));
  return options;
}

Report run_evaluate(bool kernelbench, const Arguments& arguments, Progress& progress) {
  const Evaluation evaluation{.kernelbench = kernelbench,
                              .implementation = arguments.path("impl"),
                              .reference = arguments.optional_path("reference"),
                              .test_cases = arguments.optional_path("test-cases"),
                              .benchmark = arguments.flag("benchmark"),
                              .times_compiled = arguments.flag("torch-compile"),
                              .profile = arguments.flag("profile"),
                              .options = judging_options(arguments)};
  DeviceQueue queue(evaluation.options.device.gpu);
  const Json report = evaluate(evaluation, queue, progress);
  const std::string text = evaluation_text(report);
  // That is no verdict on the kernel, so it must not end with a verdict's exit status.
  if (report["verdict"] == verdict::kNotJudged) throw environment_error("{}", trim(text));
  return {report, text, report["passed"]};
}

Command evaluate_command(bool kernelbench) {
  const std::string name = kernelbench ? "evaluate kernelbench" : "evaluate gpumode";
  std::vector<Option> options = {
      {.name = "impl",
       .kind = OptionKind::kInputPath,
       .help = fmt::format("The kernel: a Python file with {}, or a .cu file",
                           kernelbench ? "ModelNew" : "custom_kernel"),
       .value_name = "FILE",
       .short_name = 'i',
       .required = true},
      {.name = "reference",
       .kind = OptionKind::kInputPath,
       .help = fmt::format("A Python file with {} (default: reference.py beside the kernel)",
                           kernelbench ? "Model" : "ref_kernel, or a competition's folder"),
       .value_name = "FILE"},
      {.name = "test-cases",
       .kind = OptionKind::kInputPath,
       .help = "Named cases with shapes, dtypes and tolerances",
       .value_name = "JSON"},
      {.name = "benchmark", .kind = OptionKind::kFlag, .help = "Time it beside eager and torch.compile"},
      {.name = "torch-compile",
       .kind = OptionKind::kFlag,
       .help = "Include torch.compile in the benchmark",
       .default_value = "true"},
      {.name = "profile", .kind = OptionKind::kFlag, .help = "List the kernels that it launches"},
      mode_option(kernelbench ? "train" : "eval")};
  return {.name = name,
          .summary = fmt::format("Judge a kernel in {}'s format", kernelbench ? "KernelBench" : "GPU MODE"),
          .example = fmt::format("fusewright {} --impl kernel.py --reference reference.py --benchmark", name),
          .options = with_judging_options(options),
          .needs_hardware = true,
          .run = std::bind_front(run_evaluate, kernelbench)};
}

Report run_make_template(const Arguments& arguments, Progress& /*progress*/) {
  const std::vector<Path> files =
      write_kernel_template(arguments.path("folder"), arguments.text("language"), arguments.flag("force"));
  return {{{"schema_version", 1}, {"files", files}},
          fmt::format(
              "Wrote {}.\nJudge the kernel with:\n  fusewright evaluate gpumode --impl {} --test-cases {}\n",
              join(files, ", ", [](const Path& file) { return file.string(); }), files[0].string(),
              files[2].string())};
}

Command make_template_command() {
  return {.name = "evaluate make-template",
          .summary = "Write a kernel, a reference and test cases to start from",
          .example = "fusewright evaluate make-template my-kernel --language cuda",
          .options = {{.name = "folder",
                       .kind = OptionKind::kOutputPath,
                       .help = "Where to write them",
                       .value_name = "DIR",
                       .positional = true,
                       .default_value = "."},
                      {.name = "language",
                       .kind = OptionKind::kChoice,
                       .help = "The kernel's language",
                       .default_value = "triton",
                       .choices = {"triton", "cuda"}},
                      {.name = "force", .kind = OptionKind::kFlag, .help = "Overwrite files that exist"}},
          .run = run_make_template};
}

Report run_suite_command(const Arguments& arguments, Progress& progress) {
  const std::vector<std::string> places = arguments.texts("problems");
  Suite suite{.places = {places.begin(), places.end()},
              .output = arguments.path("output"),
              .solutions = arguments.optional_path("solutions"),
              .resume = arguments.flag("resume"),
              .jobs = arguments.has("jobs")
                          ? static_cast<int>(std::min<int64_t>(arguments.integer("jobs"), 256))
                          : usable_cores(),
              .options = judging_options(arguments)};
  suite.generating = {.tuning_file = arguments.optional_path("tuning"),
                      .backend = arguments.text("backend"),
                      .precision = arguments.text("precision"),
                      .budget_seconds = arguments.number("budget"),
                      .may_call_library = !arguments.flag("no-library"),
                      .peak_memory = arguments.text("peak-memory")};
  for (const auto& [name, is_given] : {std::pair{"tuning", arguments.has("tuning")},
                                       {"no-library", !suite.generating.may_call_library},
                                       {"peak-memory", suite.generating.peak_memory != "eager"}}) {
    if (suite.solutions && is_given)
      throw input_error("--{} is for generating modules, so it cannot go with --solutions", name);
  }
  if (!suite.solutions && suite.generating.backend == "cpu") suite.options.device = local_cpu();
  if (!suite.solutions && suite.generating.backend == "cuda" && !suite.options.device.gpu)
    suite.options.device = local_device(0);  // Says why there is no GPU, once.
  suite.options.times_cudnn_benchmark = arguments.flag("cudnn-benchmark");
  const Json report = run_suite(suite, progress);
  const Json& problems = report["problems"];
  return {
      report,
      fmt::format("{}The table, JSON and plot are in {}.\n", suite_table(report), suite.output.string()),
      std::all_of(problems.begin(), problems.end(), [](const Json& one) { return one["passed"] == true; })};
}

Command suite_command() {
  return {.name = "suite",
          .summary = "Generate or judge a kernel for each of many KernelBench problems",
          .example = "fusewright suite KernelBench/level1 --solutions runs/mine --output results",
          .options = with_judging_options(
              {{.name = "problems",
                .kind = OptionKind::kInputPath,
                .help = "Problem files, or folders of them",
                .value_name = "PROBLEM.py|DIR",
                .positional = true,
                .required = true,
                .repeated = true},
               {.name = "output",
                .kind = OptionKind::kUpdatedPath,
                .help = "The folder for the table, JSON, plot and modules",
                .value_name = "DIR",
                .short_name = 'o',
                .required = true},
               {.name = "solutions",
                .kind = OptionKind::kInputPath,
                .help = "Judge these files, named as the problems are, instead of generating modules",
                .value_name = "DIR"},
               {.name = "resume",
                .kind = OptionKind::kFlag,
                .help = "Keep the results that --output already holds"},
               {.name = "jobs",
                .kind = OptionKind::kInteger,
                .help = "How many problems to work on at once (default: one a core)",
                .minimum = 1},
               {.name = "tuning",
                .kind = OptionKind::kUpdatedPath,
                .help = "Reuse the tuning in this file, and add to it",
                .value_name = "FILE"},
               {.name = "budget",
                .kind = OptionKind::kNumber,
                .help = "About how long to tune each module for",
                .value_name = "SECONDS",
                .from_settings = true,
                .default_value = "8",
                .minimum = 0},
               backend_option(),
               no_library_option(),
               peak_memory_option(),
               {.name = "cudnn-benchmark",
                .kind = OptionKind::kFlag,
                .help = "Also time eager with cudnn.benchmark on, and give the means against that too"},
               mode_option("train")}),
          .needs_hardware = true,
          .run = run_suite_command};
}

}  // namespace

std::vector<Command> judging_commands() {
  return {evaluate_command(false), evaluate_command(true), make_template_command(), suite_command()};
}

}  // namespace fusewright
