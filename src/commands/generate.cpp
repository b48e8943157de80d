#include "commands/generate.h"

#include "base/error.h"
#include "base/text.h"
#include "commands/common_options.h"
#include "pipeline/generate_report.h"

namespace fusewright {
namespace {

Option model_argument(std::string help) {
  return {.name = "model",
          .kind = OptionKind::kInputPath,
          .help = std::move(help),
          .positional = true,
          .required = true};
}

Option output_file_option(std::string help, std::string value_name) {
  return {.name = "output",
          .kind = OptionKind::kOutputPath,
          .help = std::move(help),
          .value_name = std::move(value_name),
          .short_name = 'o',
          .required = true};
}

// An archive has its own mode, so this one has no default that could contradict it.
Option traced_mode_option() {
  Option option = mode_option("");
  option.help += " (default: eval)";
  return option;
}

TraceOptions trace_options(const Arguments& arguments) {
  return {arguments.has("mode") ? std::optional(arguments.text("mode")) : std::nullopt,
          arguments.integer("seed"), arguments.texts("dynamic")};
}

Report run_export(const Arguments& arguments, Progress& progress) {
  const Path model = arguments.path("model");
  const Path output = arguments.path("output");
  check_writable(output);
  if (std::filesystem::weakly_canonical(output) == std::filesystem::weakly_canonical(model))
    throw input_error("the output would overwrite {}", model.string());
  progress.stage("Tracing " + model.filename().string());
  const ScratchFolder scratch;
  PythonHost host;
  export_model(host, model, scratch / "model.pt2", trace_options(arguments));
  const pt2::Program program = pt2::read_program(scratch / "model.pt2");
  const MappedFile archive(scratch / "model.pt2");
  write_file(output, archive.bytes());
  return {{{"schema_version", 1},
           {"output", output},
           {"operations", program.operations.size()},
           {"bytes", archive.bytes().size()},
           {"torch", program.torch_version}},
          fmt::format("Wrote {}: {} operations, {}.\n", output.string(), program.operations.size(),
                      format_bytes(static_cast<double>(archive.bytes().size())))};
}

Report run_generate(const Arguments& arguments, Progress& progress) {
  const Json report =
      generate({.model = arguments.path("model"),
                .output = arguments.path("output"),
                .report = arguments.optional_path("report"),
                .tuning_file = arguments.optional_path("tuning"),
                .dump_folder = arguments.optional_path("dump-ir"),
                .backend = arguments.text("backend"),
                .gpu = arguments.has("gpu-id") ? std::optional(static_cast<int>(arguments.integer("gpu-id")))
                                               : std::nullopt,
                .precision = arguments.text("precision"),
                .budget_seconds = arguments.number("budget"),
                .may_call_library = !arguments.flag("no-library"),
                .peak_memory = arguments.text("peak-memory"),
                .times_the_module = arguments.flag("benchmark"),
                .trace = trace_options(arguments),
                .falls_back = arguments.flag("fallback")},
               progress);
  return {report, generate_summary(report, arguments.flag("explain")), report["passed"]};
}

}  // namespace

Option backend_option() {
  return {.name = "backend",
          .kind = OptionKind::kChoice,
          .help = "What to generate; auto takes a GPU if there is one",
          .from_settings = true,
          .default_value = "auto",
          .choices = {"auto", "cuda", "triton", "cpu"}};
}

Option precision_option() {
  return {
      .name = "precision",
      .kind = OptionKind::kChoice,
      .help =
          "match: as accurate as eager with the model's own settings; tf32: TF32 is allowed on both sides; "
          "ieee: on neither, and generated kernels keep every rounding that the model spells out",
      .default_value = "match",
      .choices = {"match", "ieee", "tf32"}};
}

Option no_library_option() {
  return {.name = "no-library",
          .kind = OptionKind::kFlag,
          .help = "Generate every kernel, and fail rather than call a PyTorch operator"};
}

Option peak_memory_option() {
  return {.name = "peak-memory",
          .kind = OptionKind::kChoice,
          .help =
              "Scratch memory makes products faster. eager: a network takes only what keeps it within "
              "eager's peak; least: none is taken; any: all that helps",
          .default_value = "eager",
          .choices = {"eager", "least", "any"}};
}

Command export_command() {
  return {.name = "export",
          .summary = "Trace a model file into a .pt2 archive that holds its graph, weights and source",
          .example = "fusewright export model.py --output model.pt2",
          .options = {model_argument("A Python file with Model and get_inputs()"),
                      output_file_option("The archive to write", "MODEL.pt2"), traced_mode_option(),
                      dynamic_option(), seed_option(), config_option()},
          .run = run_export};
}

Command generate_command() {
  using enum OptionKind;
  return {
      .name = "generate",
      .summary = "Compile a model into a faster module that replaces it, and prove that it is right",
      .example = "fusewright generate model.py --output build/module.py --report build/report.json",
      .options = {model_argument("A Python file with Model and get_inputs(), or a .pt2 archive"),
                  output_file_option("The module to write", "MODULE.py"),
                  {.name = "report",
                   .kind = kOutputPath,
                   .help = "Also write the whole report",
                   .value_name = "REPORT.json"},
                  backend_option(),
                  traced_mode_option(),
                  dynamic_option(),
                  {.name = "fallback",
                   .kind = kFlag,
                   .help = "Outside the range of --dynamic, run the model itself rather than raise"},
                  precision_option(),
                  {.name = "budget",
                   .kind = kNumber,
                   .help = "About how long to tune for; 0 takes the first guess",
                   .value_name = "SECONDS",
                   .from_settings = true,
                   .default_value = "8",
                   .minimum = 0},
                  {.name = "tuning",
                   .kind = kUpdatedPath,
                   .help = "Reuse the tuning in this file, and add to it",
                   .value_name = "FILE"},
                  no_library_option(),
                  peak_memory_option(),
                  {.name = "benchmark",
                   .kind = kFlag,
                   .help = "Time the module beside eager and torch.compile",
                   .default_value = "true"},
                  {.name = "explain", .kind = kFlag, .help = "Say what each kernel fuses, and why no more"},
                  {.name = "dump-ir",
                   .kind = kOutputPath,
                   .help = "Write the graph after each pass into this folder",
                   .value_name = "DIR"},
                  seed_option(),
                  gpu_id_option(),
                  config_option()},
      .needs_hardware = true,
      .run = run_generate};
}

Command trial_worker_command() {
  return {.name = kTrialWorkerCommand,
          .summary = "Run the tuner's candidates",
          .hidden = true,
          .run = [](const Arguments&, Progress&) {
            serve_trials();
            return Report{};
          }};
}

}  // namespace fusewright
