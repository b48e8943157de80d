#include "pipeline/engine/compile.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "base/version.h"
#include "import/npz/npz.h"
#include "passes/precision.h"
#include "passes/quantise.h"
#include "pipeline/engine/datasets.h"
#include "pipeline/tracing.h"
#include "runtime/arena.h"
#include "runtime/manifest.h"
#include "schedule/time_loops.h"
#include "support/scratch.h"

namespace fusewright {
namespace {

std::vector<Path> engine_paths(const CompileOptions& options, const EngineTarget& target) {
  std::vector<Path> paths;
  for (const std::string& precision : options.precisions) {
    if (std::ranges::count(split("fp32 fp16 bf16 int8", ' '), precision) == 0)
      throw input_error("--precision cannot be '{}'. Give fp32, fp16, bf16 or int8, or several with commas.",
                        precision);
    const Path path =
        replace_all(replace_all(options.output, "{arch}", target.arch_spec), "{precision}", precision);
    if (std::ranges::count(paths, path) > 0)
      throw input_error("two engines would be written to {}. Put {{precision}} in --output.", path.string());
    for (const std::optional<Path>& input :
         {std::optional(options.onnx), options.samples, options.tuning_file}) {
      if (input && weakly_canonical(*input) == weakly_canonical(path))
        throw input_error("the output would overwrite {}", input->string());
    }
    check_writable(paths.emplace_back(path));
  }
  return paths;
}

// Those of the command line replace those of the same name that `prepare` wrote down.
std::vector<onnx::FreeSize> free_sizes_of(const CompileOptions& options, const onnx::Model& model) {
  const auto noted = model.metadata.find(onnx::kSizesKey);
  std::vector<onnx::FreeSize> sizes;
  for (const auto& texts :
       {noted != model.metadata.end() ? std::vector{noted->second} : std::vector<std::string>(),
        options.dynamic}) {
    for (const Json& size : parse_free_sizes(texts)) {
      std::erase_if(sizes, [&](const onnx::FreeSize& earlier) { return size["name"] == earlier.name; });
      sizes.push_back({size["name"], {size["low"], size["high"]}, size["places"]});
    }
  }
  return sizes;
}

std::vector<Arrays> read_samples(const Path& path, const onnx::Model& model) {
  const std::vector<std::string> names = onnx::input_names(model);
  std::vector<Arrays> frames = split_frames(read_arrays(path));
  for (Arrays& frame : frames) {
    frame = with_names(std::move(frame), names);
    for (const auto& [name, array] : frame) {
      if (std::ranges::count(names, name) == 0)
        throw input_error("{} has an array '{}', but the model's inputs are: {}", path.string(), name,
                          join(names, ", "));
    }
  }
  return frames;
}

Json tensor_description(const std::string& name, const Buffer& buffer, const std::vector<Size>& shape,
                        const Plan& plan) {
  Json extents = Json::array();
  for (const Size& size : shape) {
    extents.push_back(size.kind == Size::Kind::kConstant ? Json(size.value)
                      : size.kind == Size::Kind::kSymbol
                          ? Json(plan.symbols[size.value].name)
                          : Json(fmt::format("at most {}", largest_value(size, plan))));
  }
  return {{"name", name}, {"dtype", name_of(buffer.dtype)}, {"shape", extents}};
}

void describe_interface(const EngineProgram& program, Json& manifest) {
  const Plan& plan = program.plan;
  manifest["inputs"] = manifest["outputs"] = manifest["sizes"] = Json::array();
  for (const int input : program.inputs)
    manifest["inputs"].push_back(
        tensor_description(plan.buffers[input].name, plan.buffers[input], plan.buffers[input].shape, plan));
  for (const EngineOutput& output : program.outputs) {
    const PlanOutput& planned = plan.outputs[output.output];
    manifest["outputs"].push_back(
        tensor_description(output.name, plan.buffers[planned.buffer], planned.shape, plan));
  }
  for (const PlanSymbol& symbol : plan.symbols)
    manifest["sizes"].push_back({{"name", symbol.name}, {"min", symbol.low}, {"max", symbol.high}});
  manifest["kernels"] = plan.run.size();
  manifest["workspace_bytes"] = arena_for(plan).bytes;
}

class EngineMaker {
 public:
  EngineMaker(const CompileOptions& options, EngineTarget target, Progress& progress)
      : options_(options), target_(std::move(target)), progress_(progress), records_(options.tuning_file) {
    progress.stage("Reading " + options.onnx.filename().string());
    onnx::Model model = onnx::read_model(options.onnx);
    model_checksum_ = model.checksum;
    if (options.samples) samples_ = read_samples(*options.samples, model);
    if (!options.samples && onnx::input_names(model).empty()) samples_.emplace_back();
    if (options.dataset) calibration_frames_ = read_calibration_frames(*options.dataset, model);
    const onnx::ImportOptions import{free_sizes_of(options, model), options.max_voxels,
                                     samples_.empty() ? calibration_frames_ : samples_,
                                     loop_kernels(target_.target)};
    try {
      model_ = onnx::import_model(std::move(model), import);
    } catch (const Error& error) {
      throw Error(error.fault(), fmt::format("{}: {}", options.onnx.string(), error.what()));
    }
    quantised_layers_ = use_integer_products(model_.graph);
    if (std::ranges::count(options.precisions, "int8") > 0 && !options.dataset && quantised_layers_.empty()) {
      throw input_error(
          "int8 needs data to calibrate on. Register some with `fusewright dataset add NAME PATH`, and give "
          "--dataset NAME.");
    }
    if (samples_.empty() && calibration_frames_.empty() &&
        std::ranges::any_of(options.precisions, [&](const auto& each) { return guards_cosine(each); })) {
      throw input_error("--min-cosine needs inputs to measure on. Give --npz or --dataset.");
    }
  }

  Json make(const std::string& precision, const Path& path) {
    const Stopwatch watch;
    progress_.stage(fmt::format("Compiling at {} for {}", precision, target_.target.name));
    Json manifest = {
        {"format", kEngineFormat},
        {"version", kEngineVersion},
        {"fusewright", version()},
        {"arch_spec", target_.arch_spec},
        {"precision", precision},
        {"hardware",
         {{"name", target_.target.name},
          {"processor", cpu_facts().architecture},
          {"capability", target_.target.capability},
          {"cpu_features", target_.target.is_gpu ? std::vector<std::string>() : cpu_features()}}},
        {"model_checksum", model_checksum_}};
    onnx::ImportedModel model = model_;
    if (precision == "int8") manifest["quantisation"] = quantise(model);
    if (const DType half = precision == "bf16" ? DType::kBF16 : DType::kF16; guards_cosine(precision)) {
      manifest["narrowing"] = narrow_what_is_bearable(
          model, half, calibration_frames_.empty() ? samples_ : calibration_frames_,
          *options_.calibration.min_cosine, calibrating_target(), records_, progress_);
    } else if (precision != "fp32") {
      narrow(model.graph, find_narrowing_units(model.graph), half);
    }
    BuiltEngine built = build_engine(std::move(model), target_, options_.budget_seconds, records_, progress_);
    records_.save();
    describe_interface(built.program, manifest);
    manifest["weight_bytes"] = built.weights.size();

    EngineFiles files = std::move(built.kernel_files);
    files[kWeightsFile] = std::move(built.weights);
    files[kProgramFile] = dump_json(engine_program_to_json(built.program));
    add_engine_runtime(files);
    if (!samples_.empty()) {
      files[kSampleInputsFile] = npz_bytes(join_frames(samples_));
      manifest["inputs_checksum"] = arrays_checksum(samples_);
    }
    const Json captured = !samples_.empty() && target_.is_present ? capture(files, manifest) : Json();
    progress_.stage("Writing " + path.string());
    add_engine_manifest(files, manifest);
    write_engine_archive(path, files);

    Json report = {
        {"output", path}, {"bytes", std::filesystem::file_size(path)}, {"ran", !captured.is_null()}};
    for (const char* key : {"precision", "inputs", "outputs", "sizes", "kernels", "weight_bytes",
                            "workspace_bytes", "quantisation", "narrowing"}) {
      if (manifest.contains(key)) report[key] = manifest[key];
    }
    for (const char* key : {"load_seconds", "benchmark"}) {
      if (captured.contains(key)) report[key] = captured[key];
    }
    report["seconds"] = watch.seconds();
    return report;
  }

 private:
  bool guards_cosine(const std::string& precision) const {
    return options_.calibration.min_cosine > 0 && (precision == "fp16" || precision == "bf16");
  }

  EngineTarget calibrating_target() const {
    return target_.is_present ? target_ : engine_target(std::nullopt, std::nullopt);
  }

  Json quantise(onnx::ImportedModel& model) {
    Json report = {
        {"method", "the model's own"}, {"int8_layers", Json::array()}, {"fp16_layers", Json::array()}};
    if (options_.dataset) {
      report = calibrate_to_int8(model, calibration_frames_, options_.calibration, calibrating_target(),
                                 records_, progress_);
    }
    for (const std::string& layer : quantised_layers_) report["int8_layers"].push_back(layer);
    return report;
  }

  // Runs the engine's own demo, so that what is captured is what a user will get.
  Json capture(EngineFiles& files, const Json& manifest) const {
    progress_.stage("Running it on the sample");
    const ScratchFolder folder;
    add_engine_manifest(files, manifest);
    write_engine_folder(folder.path(), files);
    std::vector<std::string> command = {folder / kDemoFile, "--json",
                                        "--output",         folder / "outputs.npz",
                                        "--gpu-id",         std::to_string(target_.device.gpu.value_or(0))};
    if (options_.times_the_engine) command.insert(command.end(), {"--benchmark", "--profile-layers"});
    const ProcessResult result = run_process({.command = command});
    if (!result.status.succeeded()) {
      const Fault fault = result.status.signal != 0 ? Fault::kInternal
                          : result.status.code == 2 ? Fault::kInput
                                                    : Fault::kEnvironment;
      throw Error(fault, fmt::format("the engine failed on its sample: {}",
                                     result.output.starts_with("error: ")
                                         ? std::string(trim(result.output).substr(7))
                                         : "it " + result.status.describe() + "\n" + result.output));
    }
    files[kCapturedOutputsFile] = read_file(folder / "outputs.npz");
    files[kCapturedReportFile] = result.output;
    return parse_json(result.output, "the engine's report");
  }

  const CompileOptions& options_;
  EngineTarget target_;
  Progress& progress_;
  TuningRecords records_;
  std::string model_checksum_;
  std::vector<Arrays> samples_;
  std::vector<Arrays> calibration_frames_;
  onnx::ImportedModel model_;
  std::vector<std::string> quantised_layers_;
};

}  // namespace

Json compile_engines(const CompileOptions& options, Progress& progress) {
  const EngineTarget target = engine_target(options.arch_spec, options.gpu);
  const std::vector<Path> paths = engine_paths(options, target);
  if (!target.is_present)
    progress.note(
        fmt::format("There is no {} here, so its engines are neither tuned nor run.", target.target.name));
  EngineMaker maker(options, target, progress);
  Json report = {{"schema_version", 1},
                 {"arch_spec", target.arch_spec},
                 {"hardware", target.target.name},
                 {"builds", Json::array()}};
  for (size_t each = 0; each < paths.size(); ++each)
    report["builds"].push_back(maker.make(options.precisions[each], paths[each]));
  return report;
}

}  // namespace fusewright
