#include "commands/engines.h"

#include "base/error.h"
#include "base/text.h"
#include "commands/common_options.h"
#include "pipeline/engine/compile.h"
#include "pipeline/engine/datasets.h"
#include "pipeline/engine/reference.h"
#include "support/encoding.h"
#include "support/table.h"

namespace fusewright {
namespace {

Option file_option(const char* name, OptionKind kind, const char* help, const char* value_name,
                   bool required = false) {
  return {.name = name, .kind = kind, .help = help, .value_name = value_name, .required = required};
}

Option as_positional(Option option, bool repeated = false) {
  option.positional = option.required = true;
  option.repeated = repeated;
  return option;
}

Option amount_option(const char* name, OptionKind kind, const char* help, const char* value_name,
                     double minimum, const char* default_value = "") {
  return {.name = name,
          .kind = kind,
          .help = help,
          .value_name = value_name,
          .default_value = default_value,
          .minimum = minimum};
}

template <class T>
std::optional<T> if_given(const Arguments& arguments, const char* name) {
  return arguments.has(name) ? std::optional(arguments.json()[name].get<T>()) : std::nullopt;
}

Report run_prepare(const Arguments& arguments, Progress& progress) {
  const Json report =
      prepare_model({arguments.path("model"), arguments.path("onnx-out"), arguments.path("npz-out"),
                     arguments.path("reference-out"), arguments.text("taps"), arguments.texts("dynamic"),
                     arguments.integer("frames"), arguments.integer("seed")},
                    progress);
  const auto names = [&](const char* key) { return join(report[key].get<std::vector<std::string>>(), ", "); };
  Table table;
  table.add({report["onnx"], fmt::format("{} operators, opset {}", report["operators"].get<int>(),
                                         report["opset"].get<int>())});
  table.add({report["npz"], names("inputs")});
  table.add({report["reference"],
             names("outputs") +
                 (report["taps"].empty() ? "" : fmt::format(", and {} taps", report["taps"].size()))});
  return {report, table.render()};
}

std::string compile_summary(const Json& report) {
  Table table;
  table.add({"engine", "precision", "size", "kernels", "median", "built in"});
  std::string notes;
  for (const Json& build : report["builds"]) {
    table.add({build["output"], build["precision"], format_bytes(build["bytes"]), dump_json(build["kernels"]),
               build.contains("benchmark")
                   ? format_microseconds(1e3 * build["benchmark"]["p50_ms"].get<double>())
               : build["ran"] == true ? "not timed"
                                      : "not run",
               fmt::format("{:.1f} s", build["seconds"].get<double>())});
    if (build.contains("narrowing")) {
      const std::vector<std::string> wide = build["narrowing"]["fp32_layers"];
      notes += fmt::format("Left in fp32 at {}: {}.\n", build["precision"].get<std::string>(),
                           wide.empty() ? "none" : join(wide, ", "));
    }
    if (!build.contains("quantisation")) continue;
    const std::vector<std::string> wide = build["quantisation"]["fp16_layers"];
    notes +=
        fmt::format("Layers in int8: {}. Left in fp16: {}.\n", build["quantisation"]["int8_layers"].size(),
                    wide.empty() ? "none" : join(wide, ", "));
  }
  return fmt::format("For {} ({}):\n{}{}", report["arch_spec"].get<std::string>(),
                     report["hardware"].get<std::string>(), table.render(), printable(notes));
}

Report run_compile(const Arguments& arguments, Progress& progress) {
  if (arguments.has("dataset") && arguments.has("dataset-path"))
    throw input_error("give --dataset or --dataset-path, not both");
  if (arguments.number("percentile") > 100 || if_given<double>(arguments, "min-cosine") > 1)
    throw input_error("--percentile is at most 100, and --min-cosine at most 1");
  if (if_given<int64_t>(arguments, "max-voxels") > 1 << 26)
    throw input_error("--max-voxels is at most {}", 1 << 26);
  const Json report = compile_engines(
      {.onnx = arguments.path("onnx"),
       .samples = arguments.optional_path("npz"),
       .precisions = split(replace_all(join(arguments.texts("precision"), ","), " ", ""), ','),
       .output = arguments.text("output"),
       .arch_spec = if_given<std::string>(arguments, "arch-spec"),
       .gpu = if_given<int>(arguments, "gpu-id"),
       .dynamic = arguments.texts("dynamic"),
       .max_voxels = if_given<int64_t>(arguments, "max-voxels"),
       .dataset = arguments.has("dataset") ? dataset_folder(arguments.text("dataset"))
                                           : arguments.optional_path("dataset-path"),
       .calibration = {arguments.text("calibration"), arguments.number("percentile"),
                       if_given<double>(arguments, "min-cosine")},
       .budget_seconds = arguments.number("budget"),
       .tuning_file = arguments.optional_path("tuning"),
       .times_the_engine = arguments.flag("benchmark")},
      progress);
  return {report, compile_summary(report)};
}

Report run_verify(const Arguments& arguments, Progress&) {
  const Json report =
      verify_engines({arguments.path("reference"), arguments.texts("engine"),
                      if_given<double>(arguments, "max-mape"), if_given<double>(arguments, "tap-tolerance")});
  if (arguments.has("html")) write_file(arguments.path("html"), verification_page(report));
  return {report, verification_text(report), report["passed"]};
}

Report run_dataset_add(const Arguments& arguments, Progress&) {
  const Json added = add_dataset(arguments.text("name"), arguments.path("path"));
  return {{{"schema_version", 1},
           {"name", arguments.text("name")},
           {"files", added["files"]},
           {"bytes", added["bytes"]}},
          fmt::format("Added {}: {} files, {}.\n", arguments.text("name"), added["files"].get<int>(),
                      format_bytes(added["bytes"]))};
}

Report run_dataset_list(const Arguments&, Progress&) {
  const Json datasets = list_datasets();
  Table table;
  table.add({"name", "files", "size", "from"});
  for (const Json& each : datasets)
    table.add({each["name"], dump_json(each["files"]), format_bytes(each["bytes"]), each["source"]});
  return {{{"schema_version", 1}, {"datasets", datasets}},
          datasets.empty() ? "There are no datasets. Add one with `fusewright dataset add NAME PATH`.\n"
                           : table.render()};
}

Report run_dataset_remove(const Arguments& arguments, Progress&) {
  remove_dataset(arguments.text("name"));
  return {{{"schema_version", 1}, {"removed", arguments.text("name")}},
          fmt::format("Removed {}.\n", arguments.text("name"))};
}

Command prepare_command() {
  using enum OptionKind;
  return {
      .name = "prepare",
      .summary = "Turn a model file into ONNX, sample inputs, and PyTorch's outputs and timings",
      .example =
          "fusewright prepare model.py --onnx-out model.onnx --npz-out model.npz --reference-out "
          "model.reference.npz",
      .options = {as_positional(file_option("model", kInputPath,
                                            "A Python file with Model and get_fwd_args() or get_inputs()",
                                            "MODEL.py")),
                  file_option("onnx-out", kOutputPath, "The graph to write", "MODEL.onnx", true),
                  file_option("npz-out", kOutputPath, "The sample inputs to write", "INPUTS.npz", true),
                  file_option("reference-out", kOutputPath, "The reference to write", "REFERENCE.npz", true),
                  {.name = "taps",
                   .kind = kChoice,
                   .help = "Also record the tensors marked with fusewright.tap(), or every layer's too",
                   .default_value = "marked",
                   .choices = {"none", "marked", "all"}},
                  dynamic_option(),
                  amount_option("frames", kInteger, "How many sets of sample inputs to draw", "N", 1, "1"),
                  seed_option(),
                  config_option()},
      .run = run_prepare};
}

Command compile_command() {
  using enum OptionKind;
  Option output = file_option(
      "output", kOutputPath, "The engine to write; {arch} and {precision} are filled in", "ENGINE.tgz", true);
  output.short_name = 'o';
  return {
      .name = "compile",
      .summary = "Compile an ONNX model into an engine that runs without Python",
      .example =
          "fusewright compile --onnx model.onnx --npz model.npz --precision fp32,fp16 --output "
          "model.{precision}.tgz",
      .options =
          {file_option("onnx", kInputPath, "The model", "MODEL.onnx", true),
           file_option("npz", kInputPath, "Sample inputs, on which the engine is run and timed",
                       "INPUTS.npz"),
           {.name = "precision",
            .help = "fp32, fp16, bf16 or int8, or several with commas",
            .value_name = "LIST",
            .required = true,
            .repeated = true},
           output,
           {.name = "arch-spec",
            .help = "The hardware, as in cuda-sm90-x86_64 or cpu (default: this machine)",
            .value_name = "ARCH"},
           dynamic_option(),
           amount_option("max-voxels", kInteger,
                         "The most voxels that a sparse model takes (default: twice the sample's)", "N", 1),
           {.name = "dataset",
            .help = "For int8: the registered dataset to calibrate on",
            .value_name = "NAME"},
           file_option("dataset-path", kInputPath,
                       "For int8: .npz or .npy files to calibrate on, without registering them", "PATH"),
           {.name = "calibration",
            .kind = kChoice,
            .help = "For int8: how an activation's range is chosen",
            .default_value = "percentile",
            .choices = {"minmax", "percentile", "entropy"}},
           amount_option("percentile", kNumber, "For --calibration percentile", "PCT", 50, "99.99"),
           amount_option("min-cosine", kNumber,
                         "Leave the most sensitive layers wider until the outputs reach this (default: 0.995 "
                         "for int8, and no check for fp16 or bf16)",
                         "COSINE", 0),
           amount_option("budget", kNumber, "About how long to tune each engine for; 0 takes the first guess",
                         "SECONDS", 0, "30"),
           file_option("tuning", kUpdatedPath, "Reuse the tuning in this file, and add to it", "FILE"),
           {.name = "benchmark",
            .kind = kFlag,
            .help = "Capture a benchmark and a layer profile",
            .default_value = "true"},
           gpu_id_option(),
           config_option()},
      .needs_hardware = true,
      .run = run_compile};
}

Command verify_command() {
  using enum OptionKind;
  return {
      .name = "verify",
      .summary = "Score engines against a reference, and show their benchmarks and layer profiles",
      .example = "fusewright verify model.reference.npz model.fp32.tgz model.fp16.tgz --max-mape 1",
      .options = {as_positional(file_option("reference", kInputPath, "From `prepare`", "REFERENCE.npz")),
                  as_positional(file_option("engine", kInputPath, "From `compile`", "ENGINE.tgz"), true),
                  amount_option("max-mape", kNumber,
                                "Fail if an output's mean absolute percentage error is above this", "PCT", 0),
                  amount_option("tap-tolerance", kNumber,
                                "The relative error at which a tap has diverged (default: by precision)",
                                "PCT", 0),
                  file_option("html", kOutputPath, "Also draw the report", "REPORT.html"), config_option()},
      .run = run_verify};
}

}  // namespace

std::vector<Command> engine_commands() {
  const Option name = as_positional({.name = "name", .help = "The dataset's name", .value_name = "NAME"});
  return {prepare_command(),
          compile_command(),
          verify_command(),
          {.name = "dataset add",
           .summary = "Register data to calibrate int8 engines on",
           .example = "fusewright dataset add streets frames/",
           .options = {name, as_positional(file_option("path", OptionKind::kInputPath,
                                                       "An .npz or .npy file, or a folder of them", "PATH"))},
           .run = run_dataset_add},
          {.name = "dataset list",
           .summary = "List the calibration datasets",
           .example = "fusewright dataset list",
           .run = run_dataset_list},
          {.name = "dataset remove",
           .summary = "Remove a calibration dataset; the files that it was made from stay",
           .example = "fusewright dataset remove streets",
           .options = {name},
           .run = run_dataset_remove}};
}

}  // namespace fusewright
