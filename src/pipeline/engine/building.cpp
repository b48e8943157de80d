#include "pipeline/engine/building.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/checksum.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "measure/host/python_host.h"
#include "passes/channels_last.h"
#include "passes/passes.h"
#include "pipeline/assembly.h"
#include "support/parallel.h"
#include "support/settings.h"
#include "toolchain/nvrtc.h"
#include "tune/refusals.h"

namespace fusewright {
namespace {

// A CUDA toolkit's, as a Jetson has, or else PyTorch's. A kernel from a newer major version than the driver's
// would not load.
CudaLibraries find_cuda_libraries(int driver_version) {
  const auto first_in = [](const std::vector<Path>& folders, const std::string& name) {
    const auto found =
        std::ranges::find_if(folders, [&](const Path& folder) { return exists(folder / name); });
    return found != folders.end() ? (*found / name).string() : "";
  };
  const Path home = environment_variable("CUDA_HOME").value_or("/usr/local/cuda");
  const std::vector<Path> folders = {home / "lib64", home / "lib", home / "extras/CUPTI/lib64",
                                     fmt::format("/usr/lib/{}-linux-gnu", cpu_facts().architecture)};
  CudaLibraries found;
  for (const Path& folder : folders) {
    for (int major = driver_version > 0 ? driver_version / 1000 : 13; major >= 12 && found.nvrtc.empty();
         --major)
      found = {first_in({folder}, fmt::format("libnvrtc.so.{}", major)),
               first_in(folders, fmt::format("libcupti.so.{}", major))};
  }
  if (!found.nvrtc.empty() && (driver_version == 0 || !found.cupti.empty())) return found;
  try {
    const Json torch = PythonHost().call("machine.pytorch", {});
    if (!torch["nvrtc"].get<std::string>().empty()) return {torch["nvrtc"], torch["cupti"]};
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): Python was only one place to look.
  }
  if (!found.nvrtc.empty()) return found;
  throw environment_error(
      "CUDA kernels need NVRTC 12 or newer. Install the CUDA toolkit or PyTorch's CUDA wheel, or set "
      "CUDA_HOME.");
}

// The GPU's compute capability, or 0 for the CPU.
int capability_named(const std::string& arch_spec, const CpuFacts& cpu) {
  std::optional<int> capability;
  bool is_known = true;
  for (const std::string& word : split(replace_all(to_lower(arch_spec), "sm_", "sm"), '-')) {
    const size_t digits = std::min(word.find_first_not_of("0123456789", 2), word.size());
    if (word.starts_with("sm") && (digits == 4 || digits == 5) &&
        (digits == word.size() || word.substr(digits) == "a")) {
      capability = std::stoi(word.substr(2));
    } else if ((word == "x86_64" || word == "aarch64") && word != cpu.architecture) {
      throw input_error(
          "{} must be compiled on an {} machine, and this one is {}. Run `compile` there, or use --target.",
          arch_spec, word, cpu.architecture);
    } else {
      is_known &= word == "cuda" || word == "cpu" || word == cpu.architecture || word == cpu.vector_set;
    }
  }
  if (!is_known || (capability ? *capability < kOldestCapability || arch_spec.starts_with("cpu")
                               : arch_spec.starts_with("cuda"))) {
    throw input_error("--arch-spec cannot be '{}'. Give cpu-{}, or a GPU from sm80 on, as in cuda-sm90-{}.",
                      arch_spec, cpu.architecture, cpu.architecture);
  }
  return capability.value_or(0);
}

// For a GPU that is not here: the least shared memory of any that is supported, and a typical size.
GpuFacts absent_gpu(int capability) {
  const bool is_jetson = capability == 87;
  return {.name = fmt::format("sm_{}", capability),
          .capability = capability,
          .multiprocessors = is_jetson ? 16 : 108,
          .max_shared_bytes_per_block = 99 << 10,
          .memory_bytes_per_second = is_jetson ? 2e11 : 1.5e12};
}

std::string label_of(const Region& region) {
  std::vector<std::string> layers;
  for (const Origin& origin : std::visit([](const auto& work) { return work.origins; }, region.work)) {
    const std::string& layer = origin.layer.empty() ? origin.op : origin.layer;
    if (origin.op != "copy" && origin.op != "constant" && std::ranges::count(layers, layer) == 0)
      layers.push_back(layer);
  }
  if (layers.size() > 4) {
    layers.erase(layers.begin() + 2, layers.end() - 2);
    layers[1] = "...";
  }
  return join(layers, ", ");
}

// Automatic taps are whichever tapped values fusion happened to store.
void expose_stored_taps(EngineProgram& program, const std::set<std::string>& taps) {
  Plan& plan = program.plan;
  for (const Step& step : plan.run) {
    for (const int index : step.buffers) {
      Buffer& buffer = plan.buffers[index];
      if (buffer.role != BufferRole::kTemporary ||
          !taps.contains(replace_all(buffer.name, kChannelsLastSuffix, "")) ||
          std::ranges::count(program.outputs, buffer.name, &EngineOutput::name) > 0) {
        continue;
      }
      buffer.role = BufferRole::kOutput;
      program.outputs.push_back({buffer.name, static_cast<int>(plan.outputs.size()), true});
      plan.outputs.push_back({index, buffer.shape});
    }
  }
}

EngineProgram program_from(const onnx::ImportedModel& model, Assembly assembly) {
  EngineProgram program{.plan = std::move(assembly.plan), .checks = model.checks};
  const Plan& plan = program.plan;
  for (int buffer = 0; buffer < std::ssize(plan.buffers); ++buffer) {
    if (plan.buffers[buffer].role == BufferRole::kInput) program.inputs.push_back(buffer);
  }
  for (const auto& [name, output] : model.outputs)
    program.outputs.push_back({name, output, name.starts_with(onnx::kTapPrefix)});
  for (const onnx::ImportedCount& count : model.counts)
    program.counts.push_back({count.symbol, plan.outputs[count.output].buffer, count.overflow});
  if (model.checks_output >= 0) program.checks_buffer = plan.outputs[model.checks_output].buffer;
  for (const Assembly::Part& part : assembly.parts)
    program.layers.insert(program.layers.end(), part.kernels.size(), label_of(*part.region));
  FUSEWRIGHT_CHECK(program.layers.size() == plan.run.size(), "an engine's steps do not match its layers");
  expose_stored_taps(program, model.taps);
  return program;
}

// Starting a C++ compiler costs more than most kernels do, so several share a library.
void compile_kernels(BuiltEngine& engine, const EngineTarget& target, Progress& progress) {
  const Plan& plan = engine.program.plan;
  const size_t count = plan.kernels.size();
  const size_t per_file = plan.is_for_gpu() ? 1 : std::clamp<size_t>(count / usable_cores(), 1, 16);
  const size_t files = (count + per_file - 1) / per_file;
  const PlanCompiler compile = target.device.compiler();
  std::vector<std::string> binaries(files);
  std::atomic<int64_t> done = 0;
  parallel_for_each(files, [&](size_t file) {
    const auto kernels =
        std::span(plan.kernels).subspan(file * per_file, std::min(per_file, count - file * per_file));
    binaries[file] = compile(
        {.architecture = plan.architecture, .kernels = {{.source = plan.translation_unit(kernels)}}})[0];
    progress.advance(++done, static_cast<int64_t>(files));
  });
  for (size_t kernel = 0; kernel < count; ++kernel) {
    const std::string& binary = engine.binaries.emplace_back(binaries[kernel / per_file]);
    const std::string contents = plan.is_for_gpu() ? binary : read_file(binary);
    // Named by their contents, since dlopen would not see that a file it has opened was replaced.
    const std::string name = kKernelsFolder + checksum(contents) + (plan.is_for_gpu() ? ".cubin" : ".so");
    engine.program.kernel_files.push_back(name);
    engine.kernel_files[name] = contents;
  }
}

}  // namespace

EngineTarget engine_target(const std::optional<std::string>& arch_spec, std::optional<int> gpu) {
  const CpuFacts cpu = cpu_facts();
  const std::vector<GpuFacts> gpus = gpu ? std::vector{gpu_with_ordinal(*gpu)} : gpu_facts();
  const bool has_gpu = !gpus.empty() && gpus[0].capability >= kOldestCapability;
  const int capability = arch_spec ? capability_named(*arch_spec, cpu) : has_gpu ? gpus[0].capability : 0;
  if (capability == 0) return {"cpu-" + cpu.architecture, Target::of(cpu), "cpu"};
  const auto found = std::ranges::find(gpus, capability, &GpuFacts::capability);
  const GpuFacts facts = found != gpus.end() ? *found : absent_gpu(capability);
  return {fmt::format("cuda-sm{}-{}", capability, cpu.architecture),
          Target::of(facts),
          cuda_architecture(capability),
          {facts.ordinal, find_cuda_libraries(facts.driver_version)},
          found != gpus.end()};
}

BuiltEngine build_engine(onnx::ImportedModel model, const EngineTarget& target, double budget_seconds,
                         TuningRecords& records, Progress& progress) {
  const std::vector<Region> regions = run_passes(model.graph, {target.target});
  if (!target.is_present) budget_seconds = 0;
  if (budget_seconds > 0 && target.target.is_gpu && target.device.libraries.cupti.empty()) {
    progress.note("CUPTI was not found beside NVRTC, so kernels cannot be timed and are not tuned.");
    budget_seconds = 0;
  }
  if (budget_seconds > 0) progress.stage("Tuning");
  const TunerOptions tuner{target.target,       target.architecture, target.device,
                           model.graph.symbols, model.example_sizes, budget_seconds};
  std::vector<Tuned> tuned = tune(groups_to_tune(regions), tuner, records, progress);
  const auto compiled = [&] {
    progress.stage("Compiling kernels");
    BuiltEngine built{
        program_from(model, assemble(model.graph, regions, tuned, target.target, target.architecture))};
    compile_kernels(built, target, progress);
    return built;
  };
  BuiltEngine engine = again_if_mended(
      compiled, [&] { return replace_refused_choices(groups_to_tune(regions), tuner, tuned, progress); });
  model = {};
  for (Buffer& buffer : engine.program.plan.buffers) {
    engine.program.weight_offsets.push_back(buffer.data.empty() ? -1 : std::ssize(engine.weights));
    engine.weights += std::exchange(buffer.data, {});
  }
  return engine;
}

}  // namespace fusewright
